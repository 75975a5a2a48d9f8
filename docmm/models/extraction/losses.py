"""SeRum's mask losses and its attention loss. Each takes a batch of pages."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from docmm.models.precision import to_numpy


def rasterize_boxes(boxes: Tensor, shape: Sequence[int]) -> Tensor:
    """Compute the fraction of each mask cell that a set of boxes covers.

    Args:
        boxes: ``(x1, y1, x2, y2)`` in mask cells, shape ``(..., boxes, 4)``.
        shape: The mask's ``(H, W)``.

    Returns:
        Values in [0, 1], shape ``(..., H, W)``.
    """

    def compute_overlaps(axis: int) -> Tensor:
        cell_starts = torch.arange(shape[1 - axis], device=boxes.device)
        starts = boxes[..., axis, None].maximum(cell_starts)
        ends = boxes[..., axis + 2, None].minimum(cell_starts + 1)
        return (ends - starts).clamp(min=0)

    return (compute_overlaps(1).mT @ compute_overlaps(0)).clamp(max=1)


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def _compute_mask_costs(logits: Tensor, gt_masks: Tensor) -> Tensor:
    """Return pairwise BCE plus Dice costs of shapes ``(..., n, H, W)`` and ``(..., m, H, W)``."""
    logits = logits.flatten(-2)
    targets = gt_masks.flatten(-2).mT
    probabilities = logits.sigmoid()
    cross_entropy = (F.softplus(logits).sum(-1, keepdim=True) - logits @ targets) / logits.shape[-1]
    areas = probabilities.sum(-1, keepdim=True) + targets.sum(-2, keepdim=True)
    return 20 * cross_entropy + 1 - (2 * probabilities @ targets + 1) / (areas + 1)


def _compute_presence_loss(logits: Tensor, targets: Tensor, is_supervised: Tensor) -> Tensor:
    losses = F.binary_cross_entropy_with_logits(logits, targets.expand_as(logits), reduction='none')
    return _compute_masked_mean(losses, is_supervised.expand_as(logits))


def compute_prompt_loss(
    presence_logits: Tensor, mask_logits: Tensor, gt_masks: Tensor, is_supervised: Tensor
) -> Tensor:
    """Compute the presence and mask losses of prompted queries, whose targets are fixed.

    Args:
        presence_logits: Shape ``(layers, pages, queries)``.
        mask_logits: Shape ``(layers, pages, queries, H, W)``.
        gt_masks: Shape ``(pages, queries, H, W)``.
        is_supervised: Whether a query's region is labeled, shape ``(pages, queries)``.

    Returns:
        The scalar loss.
    """
    costs = _compute_mask_costs(mask_logits, gt_masks).diagonal(dim1=2, dim2=3)
    gt_presence = gt_masks.flatten(2).any(2).float()
    presence_loss = _compute_presence_loss(presence_logits, gt_presence, is_supervised)
    return presence_loss + _compute_masked_mean(costs.mean(0), is_supervised)


def compute_line_loss(
    presence_logits: Tensor, mask_logits: Tensor, gt_masks: Tensor, line_counts: Sequence[int]
) -> Tensor:
    """Compute the presence and mask losses of learned queries, after Hungarian matching.

    Args:
        presence_logits: Shape ``(layers, pages, queries)``.
        mask_logits: Shape ``(layers, pages, queries, H, W)``.
        gt_masks: The masks of the text lines, padded to shape ``(pages, lines, H, W)``.
        line_counts: The number of lines of each page, without padding.

    Returns:
        The scalar loss. Pages without lines do not contribute.
    """
    costs = _compute_mask_costs(mask_logits, gt_masks)
    matching_costs = to_numpy((costs - F.logsigmoid(presence_logits)[..., None]).nan_to_num())
    assignment = np.zeros_like(matching_costs)
    for layer, page in np.ndindex(matching_costs.shape[:2]):
        pairs = linear_sum_assignment(matching_costs[layer, page, :, : line_counts[page]])
        assignment[layer, page][pairs] = 1
    is_matched = costs.new_tensor(assignment)
    has_lines = costs.new_tensor(line_counts)[:, None] > 0
    presence_loss = _compute_presence_loss(presence_logits, is_matched.sum(3), has_lines)
    return presence_loss + _compute_masked_mean(costs, is_matched)


def compute_constraint_loss(
    mask_logits: Tensor, is_supervised: Tensor, gt_text_mask: Tensor
) -> Tensor:
    """Compute the BCE between the maximum of the supervised queries' masks and the text mask.

    Args:
        mask_logits: Shape ``(pages, queries, H, W)``.
        is_supervised: Shape ``(pages, queries)``.
        gt_text_mask: The union of the labeled regions, shape ``(pages, H, W)``.

    Returns:
        The scalar loss.
    """
    max_logits = mask_logits.masked_fill(~is_supervised[..., None, None], -30).amax(1)
    losses = F.binary_cross_entropy_with_logits(max_logits, gt_text_mask, reduction='none')
    return _compute_masked_mean(losses.mean((1, 2)), is_supervised.any(1))


def compute_attention_loss(
    attention_weights: Sequence[Tensor], token_centers: Tensor, windows: Tensor
) -> Tensor:
    """Compute the negative log of the attention that falls inside each character's window.

    Args:
        attention_weights: For each layer, shape ``(pages, characters, tokens)``.
        token_centers: ``(x, y)`` in feature map cells, shape ``(pages, tokens, 2)``.
        windows: ``(x1, y1, x2, y2)`` in feature map cells or NaN, shape ``(pages, characters, 4)``.

    Returns:
        The scalar loss, averaged over the layers and the characters whose window contains a token.
    """
    x, y = token_centers[:, None].unbind(3)
    x1, y1 = (windows[:, :, None, :2] - 0.5).unbind(3)
    x2, y2 = (windows[:, :, None, 2:] + 0.5).unbind(3)
    is_inside = (x1 <= x) & (x <= x2) & (y1 <= y) & (y <= y2)
    losses = [-((weights * is_inside).sum(2) + 1e-4).log() for weights in attention_weights]
    return _compute_masked_mean(torch.stack(losses).mean(0), is_inside.any(2))
