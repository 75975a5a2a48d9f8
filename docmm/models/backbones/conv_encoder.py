"""A convolutional encoder with 2-D sinusoidal position encoding, for attention decoders."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.registry import MODELS


def _compute_output_sizes(sizes: Tensor, borders: Sequence[int], strides: Sequence[int]) -> Tensor:
    """Return ``ceil((sizes - borders) / strides)`` for ``sizes`` of shape ``(N, 2)``."""
    output_lengths = [
        (lengths + (stride - 1 - border)) // stride
        for lengths, border, stride in zip(sizes.T, borders, strides, strict=True)
    ]
    return torch.stack(output_lengths, 1)


class ConvLayer(nn.Module):
    """A convolution with optional batch normalization, ReLU, residual connection and max pooling.

    Args:
        in_channels, channels: The input and output widths.
        kernel, stride, padding, dilation: As for ``nn.Conv2d``.
        pool: The ``(height, width)`` of the pooling window. The output size is rounded up.
        norm: Apply batch normalization.
        relu: Apply a ReLU.
        residual: Add the input to the output, before pooling.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int,
        kernel: int | tuple[int, int] = 3,
        stride: int = 1,
        padding: int | tuple[int, int] = 1,
        pool: tuple[int, int] | None = None,
        norm: bool = False,
        relu: bool = True,
        dilation: int = 1,
        residual: bool = False,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            in_channels, channels, kernel, stride, padding, dilation, bias=not norm
        )
        self.norm = nn.BatchNorm2d(channels) if norm else nn.Identity()
        self.pool = pool
        self.relu = relu
        self.residual = residual
        nn.init.kaiming_normal_(self.conv.weight, a=3 if residual else 0)

    def forward(self, x: Tensor, sizes: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Apply the layer, keeping the padding at 0 so that it does not affect the valid region.

        Args:
            x: Shape ``(N, in_channels, H, W)``.
            sizes: Each image's unpadded ``(height, width)``, shape ``(N, 2)``; None if unpadded.

        Returns:
            The output of shape ``(N, channels, H', W')``, and ``sizes`` at its resolution.
        """
        identity = x
        x = self.norm(self.conv(x))
        if sizes is not None:
            conv: Any = self.conv
            axes = zip(conv.kernel_size, conv.padding, conv.dilation, strict=True)
            borders = [(kernel - 1) * dilation - 2 * padding for kernel, padding, dilation in axes]
            sizes = _compute_output_sizes(sizes, borders, conv.stride)
            x = x * make_valid_mask(sizes, x.shape[2:])[:, None]
        if self.relu:
            x = F.relu_(x)
        if self.residual:
            x = identity + x
        if self.pool:
            x = F.max_pool2d(x, self.pool, ceil_mode=True)
            sizes = None if sizes is None else _compute_output_sizes(sizes, (0, 0), self.pool)
        return x, sizes


def build_layers(in_channels: int, layers: Sequence[dict]) -> nn.ModuleList:
    """Build consecutive layers.

    Args:
        in_channels: The input width of the first layer.
        layers: The arguments of each :class:`ConvLayer`, without ``in_channels``.

    Returns:
        The layers, in order.
    """
    modules = nn.ModuleList()
    for layer in layers:
        modules.append(ConvLayer(in_channels, **layer))
        in_channels = layer['channels']
    return modules


def make_valid_mask(sizes: Tensor, shape: Sequence[int]) -> Tensor:
    """Mark the positions of a padded batch that are not padding.

    Args:
        sizes: Each image's unpadded ``(height, width)``, shape ``(N, 2)``.
        shape: The padded ``(H, W)``.

    Returns:
        A boolean mask of shape ``(N, H, W)``.
    """
    height, width = shape
    valid_rows = torch.arange(height, device=sizes.device) < sizes[:, 0, None]
    valid_columns = torch.arange(width, device=sizes.device) < sizes[:, 1, None]
    return valid_rows[:, :, None] & valid_columns[:, None]


@MODELS.register_module()
class ConvEncoder(BaseModule):
    """Applies convolutional layers, and adds a 2-D sinusoidal position encoding.

    Args:
        layers: The arguments of each :class:`ConvLayer`, without ``in_channels``.
        in_channels: The input width.
        max_period: The longest wavelength of the position encoding, divided by 2 pi.
        init_cfg: mmengine's initialization config.
    """

    def __init__(
        self,
        layers: Sequence[dict],
        in_channels: int = 1,
        max_period: float = 10000,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.layers = build_layers(in_channels, layers)
        self.in_channels = in_channels
        self.max_period = max_period
        self.channels = layers[-1]['channels'] if layers else in_channels
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor, sizes: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """Encode a batch.

        Args:
            images: Shape ``(N, in_channels, H, W)``.
            sizes: Each image's unpadded ``(height, width)``, shape ``(N, 2)``; None if unpadded.

        Returns:
            Features of shape ``(N, H', W', channels)``, and ``sizes`` at their resolution.
        """
        x = images
        for layer in self.layers:
            x, sizes = layer(x.contiguous(memory_format=torch.channels_last), sizes)
        frequency_count = self.channels // 4
        exponents = torch.arange(frequency_count, device=x.device) / (frequency_count - 1)
        frequencies = self.max_period**-exponents
        y_angles = torch.arange(x.shape[2], device=x.device)[:, None] * frequencies
        x_angles = torch.arange(x.shape[3], device=x.device)[:, None] * frequencies
        # The first half of the channels encodes y, and the second half x.
        y_encoding = F.pad(torch.cat([y_angles.sin(), y_angles.cos()], 1), (0, 2 * frequency_count))
        x_encoding = F.pad(torch.cat([x_angles.sin(), x_angles.cos()], 1), (2 * frequency_count, 0))
        return x.permute(0, 2, 3, 1) + (y_encoding[:, None] + x_encoding), sizes
