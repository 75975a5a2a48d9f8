"""On CUDA, mmdet's focal loss calls a compiled operator, which mmcv-lite does not have."""

import sys
from typing import Any


def apply_patch() -> None:
    """Use mmdet's pure PyTorch implementation on every device, unless mmcv is compiled."""
    from mmdet.models.losses import focal_loss
    from torch.nn import functional as F

    def compute_focal_loss(pred: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
        class_count = pred.shape[1]
        one_hot = F.one_hot(target, class_count + 1)[:, :-1]  # The last index is the background.
        return focal_loss.py_sigmoid_focal_loss(pred, one_hot, *args, **kwargs)

    is_compiled = hasattr(sys.modules['mmcv._ext'], '__file__')
    if not is_compiled:
        focal_loss.sigmoid_focal_loss = compute_focal_loss
