"""The split heads, which predict rows and columns, and the merge head, which merges their slots."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.imaging.runs import find_runs
from docmm.models.backbones.projection_net import ProjectionBlock, pool_along_axis


class SplitHead(nn.Module):
    """Projects a feature map onto one axis, and classifies each pixel as inside a band or not.

    The band class is the complement of the paper's separator class, except outside the table.

    Args:
        in_channels: The channels of the feature map.
        channels: The hidden size.
        axis: 0 for rows, 1 for columns.
        stride: Input pixels per feature map position along that axis.
    """

    def __init__(self, in_channels: int, channels: int, axis: int, stride: int) -> None:
        super().__init__()
        self.pooled_dim = 2 - axis
        self.features = nn.Linear(in_channels, channels)
        self.project = nn.Sequential(
            nn.Linear(2 * channels, 2 * channels), nn.LayerNorm(2 * channels)
        )
        self.sequence = nn.LSTM(2 * channels, channels, batch_first=True, bidirectional=True)
        self.output = nn.Sequential(
            nn.Linear(2 * channels, 2 * channels), nn.ReLU(), nn.Linear(2 * channels, stride)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the bands.

        Args:
            x: Features, shape ``(batch, height, width, in_channels)``.

        Returns:
            Logits of shape ``(batch, pixels)``, and the projection profile, of shape
            ``(batch, positions, 2 * channels)``.
        """
        hidden = F.relu_(self.features(x))
        profile = self.project(pool_along_axis(hidden, self.pooled_dim)).float()
        with torch.autocast(x.device.type, enabled=False):  # Few CPUs support a bf16 LSTM.
            profile = profile + self.sequence(profile)[0]
        return self.output(profile).flatten(1).float(), profile


def compute_split_loss(logits: Tensor, bands: np.ndarray) -> Tensor:
    """Compute the cross-entropy over all pixels, plus that over one extremum of each segment.

    One negative logit splits a band, and one is sufficient for a gap. The second term therefore
    uses each segment's minimum logit, which trains the decision that decoding makes.

    Args:
        logits: Of one image along one axis, shape ``(pixels,)``.
        bands: The ground-truth bands in pixels, shape ``(count, 2)``.

    Returns:
        A scalar.
    """
    pixel_centers = np.arange(len(logits)) + 0.5
    segment_ids = np.searchsorted(bands.ravel(), pixel_centers)  # odd in a band, even in a gap
    is_in_band = segment_ids % 2 == 1
    # A narrow gap is as important as a wide one.
    weights = logits.new_tensor(np.bincount(segment_ids)[segment_ids] ** -0.5)
    pixel_losses = F.binary_cross_entropy_with_logits(
        logits, logits.new_tensor(is_in_band), reduction='none'
    )

    is_band_interior = is_in_band.copy()
    for start, stop in find_runs(is_in_band).tolist():
        margin = min((stop - start - 1) // 2, max(2, (stop - start) // 8))
        is_band_interior[start : start + margin] = False
        is_band_interior[stop - margin : stop] = False
    is_outside_table = (segment_ids == 0) | (segment_ids == bands.size)
    is_ignored = np.zeros_like(is_outside_table)
    if len(bands):
        border_distances = np.abs(pixel_centers[:, None] - bands.ravel()[[0, -1]])
        is_ignored = is_outside_table & (border_distances < 4).any(1)
    pixel_indices = np.flatnonzero(is_band_interior | (~is_in_band & ~is_ignored))
    unique_ids, group_indices = np.unique(segment_ids[pixel_indices], return_inverse=True)
    # Outside the table every logit must be negative, so the extremum there is the maximum.
    signs = logits.new_tensor(np.where(is_outside_table[pixel_indices], -1, 1))
    minima = logits.new_zeros(len(unique_ids)).scatter_reduce(
        0,
        torch.as_tensor(group_indices, device=logits.device),
        logits[pixel_indices] * signs,
        'amin',
        include_self=False,
    )
    is_positive = (unique_ids % 2 == 1) | (unique_ids == 0) | (unique_ids == bands.size)
    segment_loss = F.binary_cross_entropy_with_logits(
        minima, logits.new_tensor(is_positive), reduction='sum'
    )
    pixel_loss = (pixel_losses * weights).sum() / weights.sum()
    return pixel_loss + 0.5 * segment_loss / max(len(unique_ids), 1)


def _build_pooling_matrix(bands: Tensor, position_count: int) -> Tensor:
    """Return the matrix that averages a feature map over ``bands``, which are in map positions."""
    centers = bands.mean(-1, keepdim=True)
    radii = ((bands[..., 1:] - bands[..., :1]) / 2).clamp(min=0.5)
    starts = torch.arange(position_count, device=bands.device)
    overlaps = torch.minimum(centers + radii, starts + 1) - torch.maximum(centers - radii, starts)
    overlaps = overlaps.clamp(min=0)
    return overlaps / overlaps.sum(-1, keepdim=True).clamp(min=1e-6)


class MergeHead(nn.Module):
    """Pools features over each grid slot and the gaps after it, and convolves over the grid.

    Args:
        in_channels: The channels of the feature map.
        profile_channels: The channels of the split heads' profiles.
        channels: The hidden size.
        dilations: The dilation of each block.
    """

    def __init__(
        self, in_channels: int, profile_channels: int, channels: int, dilations: list[int]
    ) -> None:
        super().__init__()
        self.features = nn.Linear(in_channels, channels)
        self.slots = nn.Linear(3 * channels, channels)
        self.lines = nn.ModuleList(nn.Linear(2 * profile_channels + 2, channels) for _ in range(2))
        self.blocks = nn.Sequential(
            *(ProjectionBlock(channels, channels // 2, dilation) for dilation in dilations)
        )
        self.output = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, 3))

    def forward(
        self, x: Tensor, profiles: list[Tensor], bands: list[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Predict the merges and header rows of one image.

        Args:
            x: Features, shape ``(height, width, in_channels)``.
            profiles: Of the row split head and the column split head.
            bands: The M rows and the N columns, in feature map positions.

        Returns:
            Logits for merging right ``(M, N - 1)``, merging down ``(M - 1, N)`` and header rows
            ``(M,)``.
        """
        pooling_matrices = []
        band_embeddings = []
        for layer, profile, axis_bands in zip(self.lines, profiles, bands, strict=True):
            gap_ends = torch.cat([axis_bands[1:, 0], axis_bands[-1:, 1] + 1])
            gaps = torch.stack([axis_bands[:, 1], gap_ends], 1)
            intervals = torch.stack([axis_bands, gaps])
            pooling_matrix = _build_pooling_matrix(intervals, profile.shape[0])
            log_lengths = (intervals[..., 1:] - intervals[..., :1]).clamp(min=0).log1p()
            band_embeddings.append(layer(torch.cat([*(pooling_matrix @ profile), *log_lengths], 1)))
            pooling_matrices.append(pooling_matrix)
        row_pooling, column_pooling = pooling_matrices  # Index 0 pools bands, and index 1 gaps.
        row_embeddings, column_embeddings = band_embeddings

        hidden = F.relu_(self.features(x))
        pooled_rows = (row_pooling @ hidden.flatten(1)).reshape(2, -1, *hidden.shape[1:])
        row_features, row_gap_features = pooled_rows
        slot_features = [
            column_pooling[0] @ row_features,
            column_pooling[1] @ row_features,
            column_pooling[0] @ row_gap_features,
        ]
        grid = self.slots(torch.cat(slot_features, -1))
        grid = grid + row_embeddings[:, None] + column_embeddings
        grid = self.blocks(grid[None].permute(0, 3, 1, 2))[0].permute(1, 2, 0)
        logits = self.output(grid).float()
        return logits[:, :-1, 0], logits[:-1, :, 1], logits[..., 2].mean(1)
