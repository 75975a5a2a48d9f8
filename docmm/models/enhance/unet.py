"""The U-Net architecture of both the coarse predictor and the denoiser."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn

from docmm.registry import MODELS


class ResidualBlock(nn.Module):
    """Two convolutions, between which a projection of the condition embedding is added.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        condition_dim: The size of the condition embedding, or 0 for an unconditional block.
        dropout: The dropout probability before the second convolution.
        activation: Applied before each convolution.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        condition_dim: int,
        dropout: float,
        activation: nn.Module,
    ) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, padding=1)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, padding=1)
        self.condition = nn.Linear(condition_dim, out_channels) if condition_dim else None
        needs_projection = in_channels != out_channels
        self.shortcut = (
            nn.Conv2d(in_channels, out_channels, 1) if needs_projection else nn.Identity()
        )
        self.activation = activation
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, embedding: Tensor | None) -> Tensor:
        """Apply the block.

        Args:
            x: Shape ``(N, in_channels, H, W)``.
            embedding: Shape ``(N, condition_dim)``. An unconditional block ignores it.

        Returns:
            Shape ``(N, out_channels, H, W)``.
        """
        hidden = self.conv1(self.activation(x))
        if self.condition:
            hidden = hidden + self.condition(embedding)[..., None, None]
        return self.conv2(self.dropout(self.activation(hidden))) + self.shortcut(x)


@MODELS.register_module()
class DocDiffUNet(BaseModule):
    """A conditional U-Net. The defaults are those of the paper.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        vector_inputs: The length of the condition vector, or 0 for an unconditional network.
        condition_dim: The size of the embedding of the condition vector.
        widths: The channels of each level. Each level after the first halves the resolution.
        patch: The stride of the first level, in pixels.
        blocks: The numbers of encoder and decoder blocks at each level. A level has one more skip
            connection than encoder blocks, and each decoder block consumes one.
        dilations: The dilations of the convolutions between the two bottleneck blocks. An empty
            sequence removes the bottleneck.
        dropout: The dropout probability in each block.
        activation: ``SiLU`` or ``ReLU``.
        init_cfg: mmengine's initialization config.

    Attributes:
        stride: The height and width of the input must be multiples of this.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        vector_inputs: int = 0,
        condition_dim: int = 128,
        widths: Sequence[int] = (32, 64, 96, 128),
        patch: int = 1,
        blocks: tuple[int, int] = (1, 2),
        dilations: Sequence[int] = (2, 4, 8, 16),
        dropout: float = 0.1,
        activation: str = 'SiLU',
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.stride = patch * 2 ** (len(widths) - 1)
        activation_layer = {'SiLU': nn.SiLU, 'ReLU': nn.ReLU}[activation]()
        make_block = partial(
            ResidualBlock,
            condition_dim=condition_dim if vector_inputs else 0,
            dropout=dropout,
            activation=activation_layer,
        )
        self.condition_embedding = (
            nn.Sequential(
                nn.Linear(vector_inputs, condition_dim),
                nn.SiLU(),
                nn.Linear(condition_dim, condition_dim),
            )
            if vector_inputs and condition_dim
            else None
        )
        padding = (patch + 1) // 2
        self.stem = nn.Conv2d(in_channels, widths[0], patch + 2 * padding, patch, padding)
        self.down: Any = nn.ModuleList()
        self.up: Any = nn.ModuleList()
        self.downsample = nn.ModuleList()
        self.upsample = nn.ModuleList()
        encoder_depth, decoder_depth = blocks
        for level, width in enumerate(widths):
            encoder_blocks = [make_block(width, width) for _ in range(encoder_depth)]
            decoder_blocks = [make_block(2 * width, width) for _ in range(decoder_depth)]
            self.down.append(nn.ModuleList(encoder_blocks))
            self.up.append(nn.ModuleList(decoder_blocks))
            if level:
                self.downsample.append(nn.Conv2d(widths[level - 1], width, 3, 2, 1))
                self.upsample.append(nn.ConvTranspose2d(width, widths[level - 1], 4, 2, 1))
        bottleneck_width = widths[-1]
        self.middle = nn.ModuleList(
            make_block(bottleneck_width, bottleneck_width, condition_dim=0)
            for _ in range(2 if dilations else 0)
        )
        dilated_convs = [
            nn.Conv2d(bottleneck_width, bottleneck_width, 3, padding=dilation, dilation=dilation)
            for dilation in dilations
        ]
        self.dilated = nn.Sequential(*dilated_convs)
        output_conv = nn.Conv2d(widths[0], out_channels * patch**2, 3, padding=1)
        self.head = nn.Sequential(activation_layer, output_conv, nn.PixelShuffle(patch))
        with torch.no_grad():  # Initialize the output near zero.
            for parameter in output_conv.parameters():
                parameter.mul_(0.05)

    def forward(self, x: Tensor, condition: Tensor | None = None) -> Tensor:
        """Apply the network.

        Args:
            x: Shape ``(N, in_channels, H, W)``.
            condition: Shape ``(N, vector_inputs)``. An unconditional network ignores it.

        Returns:
            Shape ``(N, out_channels, H, W)``.
        """
        embedding = self.condition_embedding(condition) if self.condition_embedding else None
        x = self.stem(x).contiguous(memory_format=torch.channels_last)
        skips = []
        for level, blocks in enumerate(self.down):
            if level:
                x = self.downsample[level - 1](x)
            skips.append([x])
            for block in blocks:
                x = block(x, embedding)
                skips[level].append(x)
        if self.middle:
            x = self.middle[0](x, embedding)
            x = self.middle[1](self.dilated(x), embedding)
        for level, blocks in reversed(list(enumerate(self.up))):
            for block in blocks:
                x = block(torch.cat([x, skips[level].pop()], 1), embedding)
            if level:
                x = self.upsample[level - 1](x)
        return self.head(x)
