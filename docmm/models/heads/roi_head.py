"""mmdet's RoI head, with support for mixed precision and for images without RoIs."""

from typing import Any, override

from mmdet.models import StandardRoIHead
from torch import Tensor


class AmpSafeRoIHead(StandardRoIHead):
    """A ``StandardRoIHead`` whose box outputs are float32, and whose loss keys are constant."""

    @override
    def _bbox_forward(self, x: tuple[Tensor, ...], rois: Tensor) -> dict[str, Tensor]:
        results = super()._bbox_forward(x, rois)
        return results | {name: results[name].float() for name in ('cls_score', 'bbox_pred')}

    @override
    def bbox_loss(self, x: tuple[Tensor, ...], sampling_results: list) -> dict[str, Any]:
        results = super().bbox_loss(x, sampling_results)
        # mmdet omits `loss_cls` and `acc` when no RoI was sampled.
        zero = results['cls_score'].sum() * 0
        results['loss_bbox'] = {'loss_cls': zero, 'acc': zero.detach()} | results['loss_bbox']
        return results
