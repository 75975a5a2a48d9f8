"""Anchor assigners whose memory is linear in the numbers of anchors and boxes, and a box coder."""

from typing import Any, override

import torch
from mmdet.models.task_modules import AssignResult, BaseAssigner, BaseBBoxCoder
from mmengine.structures import InstanceData
from torch import Tensor

from docmm.models.heads.rpn_head import clip_boxes
from docmm.registry import TASK_UTILS

_MAX_CHUNK_PAIRS = 1 << 20  # The number of (anchor, box) pairs in one chunk on a CPU.


def make_assign_result(
    gt_indices: Tensor, max_overlaps: Tensor, gt_instances: InstanceData
) -> AssignResult:
    """Build mmdet's ``AssignResult``.

    Args:
        gt_indices: For each anchor: -1 to ignore it, 0 for background, or a 1-based box index.
        max_overlaps: The highest IoU of each anchor.
        gt_instances: The ground truth, with ``labels``.

    Returns:
        The assignment, in which the label of an anchor without a box is -1.
    """
    labels = torch.cat([gt_instances.labels.new_full((1,), -1), gt_instances.labels])
    anchor_labels = labels[gt_indices.clamp(min=0)]
    return AssignResult(len(gt_instances), gt_indices, max_overlaps, anchor_labels)


@TASK_UTILS.register_module()
class ChunkedIoUAssigner(BaseAssigner):
    """mmdet's ``MaxIoUAssigner`` without ignore regions, computed on chunks of anchors.

    Args:
        pos_iou_thr: An anchor with at least this IoU is positive.
        neg_iou_thr: An anchor with a lower IoU is background.
        min_pos_iou: The minimum IoU of a low-quality match.
        match_low_quality: Also assign each box its best anchor, or the first of several that tie.
    """

    def __init__(
        self,
        pos_iou_thr: float,
        neg_iou_thr: float,
        min_pos_iou: float = 0.0,
        match_low_quality: bool = True,
    ) -> None:
        self.pos_iou_thr = pos_iou_thr
        self.neg_iou_thr = neg_iou_thr
        self.min_pos_iou = min_pos_iou
        self.match_low_quality = match_low_quality

    @override
    def assign(
        self, pred_instances: InstanceData, gt_instances: InstanceData, *_: Any, **__: Any
    ) -> AssignResult:
        priors = pred_instances.priors.float()
        gt_boxes = gt_instances.bboxes.float()
        max_overlaps = priors.new_zeros(len(priors))
        argmax_overlaps = priors.new_zeros(len(priors), dtype=torch.long)
        gt_max_overlaps = gt_boxes.new_zeros(len(gt_boxes))
        gt_argmax_overlaps = argmax_overlaps.new_zeros(len(gt_boxes))
        max_pairs = _MAX_CHUNK_PAIRS * (64 if priors.is_cuda else 1)
        chunk_size = max(max_pairs // max(len(gt_boxes), 1), 1)
        for start in range(0, len(priors), chunk_size):
            x1, y1, x2, y2 = priors[start : start + chunk_size].T.contiguous()
            # Anchors are in row-major order, so a chunk intersects few of the boxes.
            is_candidate = (gt_boxes[:, 1] < y2.max()) & (gt_boxes[:, 3] > y1.min())
            candidates = is_candidate.nonzero()[:, 0]
            if not len(candidates):
                continue
            left, top, right, bottom = gt_boxes[candidates].T[..., None]
            intersections = torch.minimum(x2, right).sub_(torch.maximum(x1, left)).clamp_(min=0)
            intersections *= torch.minimum(y2, bottom).sub_(torch.maximum(y1, top)).clamp_(min=0)
            area_sums = (x2 - x1) * (y2 - y1) + (right - left) * (bottom - top)
            ious = intersections.div_(area_sums.sub_(intersections).clamp_(min=1e-6))
            chunk_overlaps = ious.amax(0)
            max_overlaps[start : start + chunk_size] = chunk_overlaps
            # argmax is much slower than amax, so compute it only where it is used.
            positives = (chunk_overlaps >= self.pos_iou_thr).nonzero()[:, 0]
            argmax_overlaps[start + positives] = candidates[ious[:, positives].argmax(0)]
            is_improved = ious.amax(1) > gt_max_overlaps[candidates]
            best_ious, best_offsets = ious[is_improved].max(1)
            gt_max_overlaps[candidates[is_improved]] = best_ious
            gt_argmax_overlaps[candidates[is_improved]] = start + best_offsets

        gt_indices = torch.where(max_overlaps < self.neg_iou_thr, 0, -1)
        is_positive = max_overlaps >= max(self.pos_iou_thr, 1e-6)
        gt_indices = torch.where(is_positive, argmax_overlaps + 1, gt_indices)
        if self.match_low_quality:
            matched = (gt_max_overlaps >= max(self.min_pos_iou, 1e-6)).nonzero()[:, 0]
            gt_indices[gt_argmax_overlaps[matched]] = matched + 1
        return make_assign_result(gt_indices, max_overlaps, gt_instances)


def _find_grid_ranges(centers: Tensor, boxes: Tensor, axis: int) -> tuple[int, Tensor, Tensor]:
    """Return the length of the anchor grid along ``axis``, and each box's start and stop index."""
    grid = centers[:, axis].unique()
    # The range includes the nearest position, so that a box between two positions has an anchor.
    box_centers = (boxes[:, axis] + boxes[:, axis + 2]) / 2
    nearest = torch.searchsorted((grid[1:] + grid[:-1]) / 2, box_centers)
    starts = torch.searchsorted(grid, boxes[:, axis].contiguous()).minimum(nearest)
    stops = torch.searchsorted(grid, boxes[:, axis + 2].contiguous()).maximum(nearest + 1)
    return len(grid), starts, stops


def _sample_integers(starts: Tensor, stops: Tensor) -> Tensor:
    """Draw one integer uniformly from each ``[start, stop)``."""
    return starts + (torch.rand(len(starts), device=starts.device) * (stops - starts)).long()


@TASK_UTILS.register_module()
class TextAssigner(BaseAssigner):
    """Assigns anchors inside the text box of a table cell to that cell.

    It requires a single feature level, with one anchor at each position. Each cell samples a fixed
    number of anchors, so that long text does not outweigh short text. The other anchors inside
    text boxes are ignored, and those outside are background.

    Args:
        per_cell: The number of anchors sampled for a cell.
        per_rare_cell: The number of anchors sampled for a cell marked in ``gt_instances.is_rare``.
    """

    def __init__(self, per_cell: int = 4, per_rare_cell: int = 16) -> None:
        self.per_cell = per_cell
        self.per_rare_cell = per_rare_cell

    @override
    def assign(
        self, pred_instances: InstanceData, gt_instances: InstanceData, *_: Any, **__: Any
    ) -> AssignResult:
        priors = pred_instances.priors
        centers = (priors[:, :2] + priors[:, 2:]) / 2
        width, left, right = _find_grid_ranges(centers, gt_instances.text_bboxes, axis=0)
        height, top, bottom = _find_grid_ranges(centers, gt_instances.text_bboxes, axis=1)

        # A 2D difference array: its prefix sums count the text boxes at each position.
        differences = priors.new_zeros(height + 1, width + 1)
        corners = ((top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1))
        for rows, columns, sign in corners:
            differences.index_put_((rows, columns), differences.new_tensor(sign), accumulate=True)
        is_text = differences.cumsum(0).cumsum(1)[:-1, :-1] > 0
        gt_indices = -is_text.long()
        sample_counts = torch.where(gt_instances.is_rare, self.per_rare_cell, self.per_cell)
        cell_indices = torch.repeat_interleave(sample_counts)
        rows = _sample_integers(top[cell_indices], bottom[cell_indices])
        columns = _sample_integers(left[cell_indices], right[cell_indices])
        gt_indices[rows, columns] = cell_indices + 1
        return make_assign_result(gt_indices.flatten(), priors.new_zeros(len(priors)), gt_instances)


def _decompose_anchors(anchors: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centers ``(x, y, x, y)`` and the signed offsets from them to the four sides."""
    centers = ((anchors[:, :2] + anchors[:, 2:]) / 2).repeat(1, 2)
    return centers, anchors - centers


@TASK_UTILS.register_module()
class SideDistanceCoder(BaseBBoxCoder):
    """Encodes a box as the asinh of the distances from the anchor center to its four sides.

    Distances are in units of half the anchor size. asinh is linear near zero and logarithmic for
    large values, so one anchor size covers both a digit and a cell as wide as the table.
    """

    @override
    def encode(self, bboxes: Tensor, gt_bboxes: Tensor) -> Tensor:
        centers, units = _decompose_anchors(bboxes)
        return torch.asinh((gt_bboxes - centers) / units)

    @override
    def decode(self, bboxes: Tensor, bboxes_pred: Tensor, max_shape: Any = None) -> Tensor:
        centers, units = _decompose_anchors(bboxes)
        exponentials = bboxes_pred.clamp(-10, 10).exp()  # The ONNX exporter does not support sinh.
        boxes = centers + units * (exponentials - 1 / exponentials) / 2
        limits = None if max_shape is None else boxes.new_tensor(tuple(max_shape[1::-1]) * 2)
        return clip_boxes(boxes, limits)
