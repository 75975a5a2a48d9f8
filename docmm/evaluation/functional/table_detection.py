"""Matches predicted boxes to ground-truth boxes."""

import numpy as np
from numpy.typing import ArrayLike


def _compute_areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).prod(-1)


def count_matches(pred_boxes: ArrayLike, gt_boxes: ArrayLike, iou_threshold: float) -> int:
    """Match each prediction, in order, to the unmatched ground-truth box with the highest IoU.

    Args:
        pred_boxes, gt_boxes: ``(x1, y1, x2, y2)`` in the same coordinates, shapes ``(n, 4)`` and
            ``(m, 4)``.
        iou_threshold: The minimum IoU of a match.

    Returns:
        The number of matches.
    """
    pred = np.reshape(pred_boxes, (-1, 1, 4))
    gt = np.reshape(gt_boxes, (1, -1, 4))
    overlap_sizes = np.minimum(pred[..., 2:], gt[..., 2:]) - np.maximum(pred[..., :2], gt[..., :2])
    intersections = overlap_sizes.clip(0).prod(2)
    unions = _compute_areas(pred) + _compute_areas(gt) - intersections
    ious = intersections / np.maximum(unions, 1e-9)
    match_count = 0
    for pred_ious in ious:
        if pred_ious.max(initial=0) >= iou_threshold:
            ious[:, pred_ious.argmax()] = 0
            match_count += 1
    return match_count
