"""A small backbone for tables, whose receptive field spans each position's row and column."""

from collections.abc import Sequence
from typing import override

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.registry import MODELS


def pool_along_axis(x: Tensor, dim: int) -> Tensor:
    """Apply mean and max pooling along one axis.

    Args:
        x: A tensor with the channels last.
        dim: The axis to remove.

    Returns:
        The means and the maxima, concatenated along the channels.
    """
    means = x.mean(dim)
    # `max` also computes indices, which speed up the backward pass but slow down inference.
    maxima = x.max(dim).values if x.requires_grad else x.amax(dim)
    return torch.cat([means, maxima], -1)


class ChannelNorm(nn.LayerNorm):
    """Layer normalization over the channels of an ``(N, C, H, W)`` map.

    The output at a position is independent of margins, padding and the other images of the batch.
    """

    @override
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class AxisContext(nn.Module):
    """Pools a feature map along one axis, and convolves the resulting projection profile.

    Args:
        channels: The input and output width.
        hidden_size: The width of the profile.
        dilation: The dilation of the 1-D convolution.
        dim: The pooled axis: 2 for a row profile, 1 for a column profile.
    """

    def __init__(self, channels: int, hidden_size: int, dilation: int, dim: int) -> None:
        super().__init__()
        self.dim = dim
        self.fc1 = nn.Linear(2 * channels, hidden_size)
        self.fc2 = nn.Linear(5 * hidden_size, channels)
        self.dilation = dilation

    def forward(self, x: Tensor) -> Tensor:
        """Compute the context of each row or column.

        Args:
            x: Shape ``(N, H, W, C)``.

        Returns:
            Shape ``(N, H, 1, C)`` or ``(N, 1, W, C)``.
        """
        profile = F.relu(self.fc1(pool_along_axis(x, self.dim)))
        # A five-tap convolution as a matrix product, whose setup cost is far lower at this size.
        dilation = self.dilation
        padded = F.pad(profile, (0, 0, 2 * dilation, 2 * dilation))
        taps = [padded[:, tap * dilation : (tap - 4) * dilation or None] for tap in range(5)]
        return self.fc2(torch.cat(taps, -1)).unsqueeze(self.dim)


class ProjectionBlock(nn.Module):
    """A residual block that adds row and column context to a dilated convolution.

    Args:
        channels: The input and output width.
        context_channels: The width of the row and column profiles.
        dilation: The dilation of the 2-D and 1-D convolutions.
    """

    def __init__(self, channels: int, context_channels: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.local = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation)
        self.rows = AxisContext(channels, context_channels, dilation, dim=2)
        self.columns = AxisContext(channels, context_channels, dilation, dim=1)
        self.mix = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        """Apply the block.

        Args:
            x: Shape ``(N, C, H, W)``.

        Returns:
            A feature map of the same shape.
        """
        x = x.permute(0, 2, 3, 1)
        normalized = self.norm(x)
        local_features = self.local(normalized.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        features = F.relu_(local_features + self.rows(normalized) + self.columns(normalized))
        return (x + self.mix(features)).permute(0, 3, 1, 2)


@MODELS.register_module()
class ProjectionNet(BaseModule):
    """Computes one feature map, with a vertical stride of 4 and a horizontal stride of 8.

    The strides differ because table rows are closer together than columns. Most blocks run at half
    that resolution.

    Args:
        in_channels: The number of image channels.
        channels: The widths of the fine map, which is the output, and of the coarse map.
        context: The width of the row and column profiles.
        dilations: One block for each dilation, in three stages: fine, coarse and fine.
        square_channels: If given, the output has this width and a stride of 16, for mmdet's heads.
        init_cfg: mmengine's initialization config.
    """

    def __init__(
        self,
        in_channels: int = 1,
        channels: tuple[int, int] = (48, 96),
        context: int = 48,
        dilations: Sequence[Sequence[int]] = ((1,), (1, 2, 4, 2), (2, 1)),
        square_channels: int | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        fine_channels, coarse_channels = channels
        early_dilations, middle_dilations, late_dilations = dilations

        def build_stage(width: int, stage_dilations: Sequence[int]) -> nn.Sequential:
            blocks = [ProjectionBlock(width, context, dilation) for dilation in stage_dilations]
            return nn.Sequential(*blocks)

        self.stem = nn.Sequential(
            nn.Conv2d(in_channels, 24, (4, 6), stride=(2, 4), padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(24, fine_channels, 4, stride=2, padding=1),
        )
        self.early = build_stage(fine_channels, early_dilations)
        self.middle = build_stage(coarse_channels, middle_dilations)
        self.late = build_stage(fine_channels, late_dilations)
        self.down = nn.Conv2d(fine_channels, coarse_channels, 2, stride=2)
        self.up = nn.ConvTranspose2d(coarse_channels, fine_channels, 2, stride=2)
        self.norm = ChannelNorm(fine_channels)
        self.square = (
            nn.Conv2d(fine_channels, square_channels, (4, 2), stride=(4, 2))
            if square_channels
            else nn.Identity()
        )

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Compute the feature map.

        Args:
            images: Shape ``(N, in_channels, H, W)``, where H and W are multiples of 16.

        Returns:
            One map of shape ``(N, channels[0], H / 4, W / 8)``, or
            ``(N, square_channels, H / 16, W / 16)``.
        """
        x = self.early(self.stem(images).contiguous(memory_format=torch.channels_last))
        x = x + self.up(self.middle(self.down(x)))
        return (self.square(self.norm(self.late(x))),)
