"""mmcv-lite has no ``mmcv._ext``, without which ``mmdet.models`` and ``mmocr.models`` don't import.

This supplies the module. NMS and RoIAlign run on torchvision. Any other operator can be imported,
and raises ``NotImplementedError`` when it is called. Names and signatures are those of mmcv.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from torch import Tensor

_MODULE_NAME = 'mmcv._ext'
_AVERAGE_POOL_MODE = 1  # mmcv's code for pool_mode='avg'


def _raise_missing_operator(operator_name: str) -> NoReturn:
    raise NotImplementedError(
        f"mmcv's operator {operator_name} requires compiled mmcv, but mmcv-lite is installed. "
        'Install mmcv 2.2 instead (conda-forge has builds), or use a model without this operator.'
    )


def _require_average_pooling(pool_mode: int) -> None:
    if pool_mode != _AVERAGE_POOL_MODE:
        _raise_missing_operator("roi_align with pool_mode='max'")


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """Apply non-maximum suppression.

    Args:
        boxes: ``(x1, y1, x2, y2)`` in pixels, shape ``(n, 4)``.
        scores: Shape ``(n,)``.
        iou_threshold: A box is suppressed if its IoU with a higher-scoring box exceeds this.
        offset: 0 or 1, added to each width and height.

    Returns:
        The indices of the kept boxes, by descending score.
    """
    import torchvision

    boxes = boxes.float()
    boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(boxes, scores.float(), iou_threshold)


def roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, *_argmax: Tensor, **options: Any
) -> None:
    """Compute RoIAlign with average pooling.

    Args:
        features: Shape ``(batch, channels, height, width)``.
        rois: ``(batch_index, x1, y1, x2, y2)`` in input pixels, shape ``(n, 5)``.
        output: Receives the result, shape ``(n, channels, aligned_height, aligned_width)``.
        *_argmax: The buffers of max pooling. Unused.
        **options: ``aligned_height``, ``aligned_width``, ``spatial_scale``, ``sampling_ratio``,
            ``pool_mode`` and ``aligned``.
    """
    import torchvision

    _require_average_pooling(options['pool_mode'])
    pooled = torchvision.ops.roi_align(
        features.float(),
        rois.float(),
        output_size=(options['aligned_height'], options['aligned_width']),
        spatial_scale=options['spatial_scale'],
        sampling_ratio=options['sampling_ratio'],
        aligned=options['aligned'],
    )
    output.copy_(pooled)


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    _argmax_y: Tensor,
    _argmax_x: Tensor,
    grad_input: Tensor,
    **options: Any,
) -> None:
    """Compute the gradient of :func:`roi_align_forward`.

    Args:
        grad_output: The gradient with respect to ``output``.
        rois: As for the forward pass.
        _argmax_y: Unused.
        _argmax_x: Unused.
        grad_input: Receives the gradient with respect to ``features``.
        **options: As for the forward pass.
    """
    import torch

    _require_average_pooling(options['pool_mode'])
    gradient = torch.ops.torchvision._roi_align_backward(
        grad_output.float(),
        rois.float(),
        options['spatial_scale'],
        options['aligned_height'],
        options['aligned_width'],
        *grad_input.shape,
        options['sampling_ratio'],
        options['aligned'],
    )
    grad_input.copy_(gradient)


def _make_operator_stub(name: str) -> Callable[..., NoReturn]:
    if name.startswith('__'):
        raise AttributeError(name)
    return lambda *args, **kwargs: _raise_missing_operator(name)


def apply_patch() -> None:
    """Install the substitute for ``mmcv._ext``, unless mmcv is compiled."""
    if importlib.util.find_spec(_MODULE_NAME) is not None:
        return
    module = importlib.util.module_from_spec(ModuleSpec(_MODULE_NAME, loader=None))
    vars(module).update(
        nms=nms,
        roi_align_forward=roi_align_forward,
        roi_align_backward=roi_align_backward,
        __getattr__=_make_operator_stub,
    )
    sys.modules[_MODULE_NAME] = module
