"""An RPN head that backpropagates only through the anchors that its loss samples."""

from typing import Any, override

import torch
from mmdet.models import RPNHead
from mmdet.models.utils import unpack_gt_instances
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import nms

from docmm.registry import MODELS


def _convolve_patches(convolution: torch.nn.Conv2d, patches: Tensor) -> Tensor:
    """Apply a convolution to patches, each flattened from ``(height, width, channels)``."""
    return F.linear(patches, convolution.weight.permute(0, 2, 3, 1).flatten(1), convolution.bias)


def select_top_indices(scores: Tensor, score_threshold: float, max_count: int) -> Tensor:
    """Select the highest scores that reach a threshold.

    Index 0 is a candidate whatever its score, because the ONNX graph needs a non-empty result.

    Args:
        scores: Shape ``(n,)``.
        score_threshold: The minimum score.
        max_count: The maximum number of indices.

    Returns:
        The indices, by decreasing score.
    """
    indices = F.pad((scores[1:] >= score_threshold).nonzero()[:, 0] + 1, (1, 0))
    return indices[scores[indices].argsort(descending=True)[:max_count]]


def to_rois(boxes: Tensor) -> Tensor:
    """Convert the boxes of a single image to RoIs.

    Args:
        boxes: ``(x1, y1, x2, y2)``, shape ``(n, 4)``.

    Returns:
        ``(0, x1, y1, x2, y2)``, shape ``(n, 5)``.
    """
    return torch.cat([torch.zeros_like(boxes[:, :1]), boxes], 1)


def clip_boxes(boxes: Tensor, limits: Tensor | None) -> Tensor:
    """Clip boxes to an image.

    Args:
        boxes: ``(x1, y1, x2, y2)`` in pixels, shape ``(n, 4)``.
        limits: The image's ``(width, height, width, height)``. None disables clipping.

    Returns:
        The clipped boxes.
    """
    return boxes if limits is None else boxes.clamp(min=0).minimum(limits)


def generate_proposals(
    head: RPNHead, x: tuple[Tensor, ...], limits: Tensor | None = None
) -> Tensor:
    """Generate the test-time proposals of one image, with operators that export to ONNX.

    Args:
        head: The RPN head, whose ``test_cfg`` gives the thresholds.
        x: Feature maps, each of shape ``(1, C, H, W)``.
        limits: See :func:`clip_boxes`.

    Returns:
        ``(x1, y1, x2, y2)`` in input pixels by decreasing score, shape ``(n, 4)``. There is always
        at least one box, which may have zero area.
    """
    cfg = head.test_cfg
    score_threshold = cfg.get('score_thr', 0)
    level_boxes = []
    level_scores = []
    for level, feature_map in enumerate(x):
        logits, deltas = head.forward_single(feature_map)
        logits = logits.float().permute(0, 2, 3, 1).flatten()
        deltas = deltas.float().permute(0, 2, 3, 1).reshape(-1, 4)
        priors = head.prior_generator.single_level_grid_priors(
            feature_map.shape[2:], level, device=feature_map.device
        )
        keep = select_top_indices(logits.sigmoid(), score_threshold, cfg.nms_pre)
        boxes = clip_boxes(head.bbox_coder.decode(priors[keep], deltas[keep]), limits)
        scores = logits[keep].sigmoid()
        boxes = boxes * (scores >= score_threshold)[:, None]
        keep = nms(boxes, scores, cfg.nms.iou_threshold)
        level_boxes.append(boxes[keep])
        level_scores.append(scores[keep])
    order = torch.cat(level_scores).argsort(descending=True)
    return torch.cat(level_boxes)[order[: cfg.max_per_img]]


@MODELS.register_module()
class SampledRPNHead(RPNHead):
    """Has the weights, outputs and gradients of mmdet's ``RPNHead`` with one convolution.

    The loss samples only a few hundred anchors. The dense pass, which gives the proposals,
    therefore runs without autograd, and the head runs again on the 3x3 patches of the sampled
    anchors. Outputs are float32, and the proposal config accepts a ``score_thr``.

    Args:
        iou_aware: Use the IoU of the predicted box, not 1, as a positive anchor's score target.
        **kwargs: Passed to ``RPNHead``.
    """

    def __init__(self, iou_aware: bool = False, **kwargs: Any) -> None:
        super().__init__(num_convs=1, **kwargs)
        self.iou_aware = iou_aware

    @override
    def forward_single(self, x: Tensor) -> tuple[Tensor, Tensor]:
        logits, deltas = super().forward_single(x)
        return logits.float(), deltas.float()

    @override
    def _predict_by_feat_single(
        self,
        cls_score_list: list[Tensor],
        bbox_pred_list: list[Tensor],
        mlvl_priors: list[Tensor],
        cfg: Any,
        **kwargs: Any,
    ) -> InstanceData:
        """Filter the anchors by score first, because mmdet would sort all of them."""
        cfg = cfg or self.test_cfg
        levels = []
        for logits, deltas, priors in zip(cls_score_list, bbox_pred_list, mlvl_priors, strict=True):
            logits = logits.permute(1, 2, 0).flatten()
            deltas = deltas.permute(1, 2, 0).reshape(-1, 4)
            keep_count = min(int((logits.sigmoid() >= cfg.get('score_thr', 0)).sum()), cfg.nms_pre)
            keep = logits.topk(max(keep_count, 2)).indices  # mmdet needs at least two anchors.
            levels.append((logits[keep][None, None], deltas[keep].T[:, None], priors[keep]))
        level_logits, level_deltas, level_priors = zip(*levels, strict=True)
        return super()._predict_by_feat_single(
            level_logits, level_deltas, mlvl_priors=level_priors, cfg=cfg, **kwargs
        )

    def _forward_anchors(
        self, x: tuple[Tensor, ...], image_indices: Tensor, anchor_indices: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Compute logits ``(n,)`` and deltas ``(n, 4)``. ``anchor_indices`` span all levels."""
        anchor_count = len(anchor_indices)
        positions = anchor_indices // self.num_base_priors
        base_prior_indices = anchor_indices % self.num_base_priors
        offsets = torch.arange(-1, 2, device=anchor_indices.device)
        patches = x[0].new_zeros(anchor_count, 3, 3, self.in_channels)
        for feature_map in x:
            height, width = feature_map.shape[2:]
            in_level = ((positions >= 0) & (positions < height * width)).nonzero()[:, 0]
            rows = (positions[in_level] // width)[:, None, None] + offsets[:, None]
            columns = (positions[in_level] % width)[:, None, None] + offsets
            is_valid = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
            flat_indices = (image_indices[in_level, None, None] * height + rows) * width + columns
            flat_features = feature_map.permute(0, 2, 3, 1).flatten(0, 2)
            values = F.embedding(flat_indices * is_valid, flat_features) * is_valid[..., None]
            patches = patches.index_copy(0, in_level, values.to(patches.dtype))
            positions = positions - height * width
        hidden = F.relu(_convolve_patches(self.rpn_conv, patches.flatten(1)))
        logits = _convolve_patches(self.rpn_cls, hidden).float()
        deltas = _convolve_patches(self.rpn_reg, hidden).float()
        selection = (torch.arange(anchor_count, device=anchor_indices.device), base_prior_indices)
        return logits[selection], deltas.unflatten(1, (-1, 4))[selection]

    @override
    def loss_and_predict(
        self, x: tuple[Tensor, ...], batch_data_samples: list, proposal_cfg: Any = None
    ) -> tuple[dict[str, Tensor], list[InstanceData]]:
        image_metas = [sample.metainfo for sample in batch_data_samples]
        with torch.no_grad():
            proposals = self.predict_by_feat(
                *self(x), batch_img_metas=image_metas, cfg=proposal_cfg
            )
        # Autocast would reuse the weight copies that it cached above, which have no gradient.
        torch.clear_autocast_cache()

        feature_sizes = [feature_map.shape[2:] for feature_map in x]
        level_priors = self.prior_generator.grid_priors(feature_sizes, device=x[0].device)
        anchors = InstanceData(priors=torch.cat(level_priors))
        batch_gt, batch_ignored, _ = unpack_gt_instances(batch_data_samples)
        results = []
        for gt_instances, ignored_instances in zip(batch_gt, batch_ignored, strict=True):
            assign_result = self.assigner.assign(anchors, gt_instances, ignored_instances)
            results.append(self.sampler.sample(assign_result, anchors, gt_instances))
        # The positives of all images precede the negatives.
        groups = [(index, result.pos_inds) for index, result in enumerate(results)]
        groups += [(index, result.neg_inds) for index, result in enumerate(results)]
        image_indices = torch.cat([torch.full_like(group, index) for index, group in groups])
        anchor_indices = torch.cat([group for _, group in groups])
        logits, deltas = self._forward_anchors(x, image_indices, anchor_indices)

        priors = torch.cat([result.pos_priors for result in results])
        gt_boxes = torch.cat([result.pos_gt_bboxes for result in results])
        positive_count = len(gt_boxes)
        deltas = deltas[:positive_count]
        score_targets = torch.zeros_like(logits)
        score_targets[:positive_count] = 1
        if self.iou_aware:
            pred_boxes = self.bbox_coder.decode(priors, deltas.detach())
            score_targets[:positive_count] = bbox_overlaps(pred_boxes, gt_boxes, is_aligned=True)
        sample_count = max(len(logits), 1)
        cross_entropy = F.binary_cross_entropy_with_logits(logits, score_targets, reduction='sum')
        delta_targets = self.bbox_coder.encode(priors, gt_boxes)
        losses = {
            'loss_rpn_cls': self.loss_cls.loss_weight * cross_entropy / sample_count,
            'loss_rpn_bbox': self.loss_bbox(deltas, delta_targets, avg_factor=sample_count),
        }
        return losses, proposals
