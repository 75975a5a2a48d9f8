"""RoIAlign as a weighted embedding lookup.

On a CPU, it trains several times faster than the RoIAlign operator.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.utils import _pair

from docmm.registry import MODELS


def _compute_linear_taps(points: Tensor, max_index: Tensor | int) -> tuple[Tensor, Tensor]:
    """Compute linear interpolation along one axis, averaged over the samples of each bin.

    Args:
        points: Coordinates in feature cells, shape ``(n, bins, samples)``.
        max_index: The index of the last cell.

    Returns:
        The cell indices and their weights, each of shape ``(n, bins, 2 * samples)``.
    """
    upper_bounds = torch.zeros_like(points) + max_index
    points = torch.minimum((points - 0.5).clamp(min=0), upper_bounds)
    floors = points.floor()
    indices = torch.cat([floors, torch.minimum(floors + 1, upper_bounds)], 2).long()
    weights = torch.cat([1 + floors - points, points - floors], 2) / points.shape[2]
    return indices, weights


def _sample_bilinear(
    flat_features: Tensor, offsets: Tensor, ys: Tensor, xs: Tensor, height: Any, width: Any
) -> Tensor:
    """Sample feature maps that are flattened to ``(cells, channels)``.

    ``offsets`` locates the map of each of ``n`` grids. Returns ``(n, rows, columns, channels)``.
    """
    rows, row_weights = _compute_linear_taps(ys, height - 1)
    columns, column_weights = _compute_linear_taps(xs, width - 1)
    row_offsets = offsets[:, None, None] + rows * width
    indices = (row_offsets[:, :, None, :, None] + columns[:, None, :, None, :]).flatten(3)
    weights = (row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]).flatten(3)
    if torch.jit.is_tracing():  # `embedding_bag` exports to ONNX as a loop.
        return (weights[..., None, :] @ F.embedding(indices, flat_features))[..., 0, :]
    pooled = F.embedding_bag(
        indices.flatten(0, 2), flat_features, per_sample_weights=weights.flatten(0, 2), mode='sum'
    )
    return pooled.view(*indices.shape[:3], flat_features.shape[1])


def sample_grid(feature_maps: Tensor, image_indices: Tensor, ys: Tensor, xs: Tensor) -> Tensor:
    """Sample feature maps bilinearly on ``n`` rectilinear grids.

    Args:
        feature_maps: Shape ``(N, H, W, channels)``.
        image_indices: The batch index of each grid, shape ``(n,)``.
        ys: Row coordinates in feature cells, with cell corners at integers. Shape ``(n, rows)``.
        xs: Column coordinates in the same frame, shape ``(n, columns)``.

    Returns:
        Samples of shape ``(n, rows, columns, channels)``.
    """
    _, height, width, _ = feature_maps.shape
    offsets = image_indices * height * width
    flat_features = feature_maps.flatten(0, 2)
    return _sample_bilinear(flat_features, offsets, ys[..., None], xs[..., None], height, width)


@MODELS.register_module()
class LookupRoIExtractor(nn.Module):
    """The float32 equivalent of mmdet's ``SingleRoIExtractor`` with aligned RoIAlign.

    Args:
        output_size: The ``(height, width)`` of the output, or one number for both.
        featmap_strides: For each level, one stride or ``(x_stride, y_stride)``.
        sampling_ratio: The samples per bin along each axis: one number, or ``(y, x)``.
        finest_scale: RoIs smaller than twice this many pixels map to the first level.
    """

    def __init__(
        self,
        output_size: int | tuple[int, int],
        featmap_strides: Sequence[int | tuple[int, int]],
        sampling_ratio: int | tuple[int, int] = 2,
        finest_scale: int = 56,
    ) -> None:
        super().__init__()
        self.output_size = _pair(output_size)
        self.strides = [_pair(stride) for stride in featmap_strides]
        self.sampling_ratio = _pair(sampling_ratio)
        self.finest_scale = finest_scale
        self.num_inputs = len(featmap_strides)

    def _compute_sample_points(self, starts: Tensor, ends: Tensor, axis: int) -> Tensor:
        """Space points evenly in each interval, in shape ``(n, bins, samples)``."""
        point_count = self.output_size[axis] * self.sampling_ratio[axis]
        indices = torch.arange(point_count, device=starts.device)
        fractions = (indices.view(-1, self.sampling_ratio[axis]) + 0.5) / point_count
        return starts[:, None, None] + (ends - starts)[:, None, None] * fractions

    def forward(self, feats: Sequence[Tensor], rois: Tensor) -> Tensor:
        """Extract RoI features.

        Args:
            feats: Feature maps, each of shape ``(N, channels, H, W)``.
            rois: ``(image_index, x1, y1, x2, y2)`` in input pixels, shape ``(n, 5)``.

        Returns:
            Features of shape ``(n, channels, *output_size)``.
        """
        feats = feats[: self.num_inputs]
        rois = rois.float()
        flat_levels = [feat.permute(0, 2, 3, 1).flatten(0, 2) for feat in feats]
        flat_features = (torch.cat(flat_levels) if len(feats) > 1 else flat_levels[0]).float()
        roi_scales = (rois[:, 3:] - rois[:, 1:3]).clamp(min=0).prod(1).sqrt()
        levels = torch.log2(roi_scales / self.finest_scale + 1e-6).floor()
        levels = levels.clamp(0, len(feats) - 1).long()
        # Sizes are not converted to Python integers, which tracing for ONNX would make constant.
        level_offsets = torch.zeros_like(levels)
        heights = torch.zeros_like(levels)
        widths = torch.zeros_like(levels)
        for level, feat in enumerate(feats):
            level_offsets = level_offsets + (levels > level) * flat_levels[level].shape[0]
            heights = heights + (levels == level) * feat.shape[2]
            widths = widths + (levels == level) * feat.shape[3]
        x1, y1, x2, y2 = (rois[:, 1:] / rois.new_tensor(self.strides)[levels].repeat(1, 2)).T
        offsets = level_offsets + rois[:, 0].long() * heights * widths
        ys = self._compute_sample_points(y1, y2, axis=0)
        xs = self._compute_sample_points(x1, x2, axis=1)
        pooled = _sample_bilinear(
            flat_features, offsets, ys, xs, heights[:, None, None], widths[:, None, None]
        )
        return pooled.permute(0, 3, 1, 2)
