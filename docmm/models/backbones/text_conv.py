"""A small convolutional backbone for text, and a neck that fuses two feature levels."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.registry import MODELS

from .conv_encoder import build_layers


@MODELS.register_module()
class TextConvBackbone(BaseModule):
    """A backbone without normalization layers, so that a batch may mix any image domains.

    Args:
        stages: The layers of the stages at strides 4, 8 and 16, in the format of ``ConvEncoder``.
        in_channels: The number of image channels.
        init_cfg: mmengine's initialization config.
    """

    def __init__(
        self, stages: Sequence[Sequence[dict]], in_channels: int = 1, init_cfg: dict | None = None
    ) -> None:
        super().__init__(init_cfg)
        channels = [in_channels, *(stage[-1]['channels'] for stage in stages)]
        self.stages = nn.ModuleList(map(build_layers, channels, stages))
        self.context = nn.Conv2d(channels[3], channels[2], 1)
        self.mix = nn.Conv2d(channels[2], channels[2], 3, padding=1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Extract features.

        Args:
            x: Images of shape ``(N, C, H, W)``, where ``H`` and ``W`` are multiples of 16.

        Returns:
            The feature maps at strides 4 and 8. The second includes the context of stride 16.
        """
        feature_maps = []
        for stage in self.stages:
            for layer in stage:  # type: ignore[attr-defined]
                x, _ = layer(x.contiguous(memory_format=torch.channels_last), None)
            feature_maps.append(x)
        stride_4, stride_8, stride_16 = feature_maps
        context = F.interpolate(self.context(stride_16), scale_factor=2)
        return stride_4, F.relu_(self.mix(stride_8 + context))


@MODELS.register_module()
class StrideFusion(BaseModule):
    """Sums projections of the feature maps at strides 4 and 8 of any backbone.

    Args:
        in_channels: The channel counts of the two feature maps.
        channels: The channel count of the fused map.
        init_cfg: mmengine's initialization config.
    """

    def __init__(
        self, in_channels: Sequence[int], channels: int = 128, init_cfg: dict | None = None
    ) -> None:
        super().__init__(init_cfg)
        fine_channels, coarse_channels = in_channels
        self.fine = nn.Conv2d(fine_channels, channels, 1)
        self.coarse = nn.Conv2d(coarse_channels, channels, 1)

    def forward(self, feature_maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Fuse two feature levels.

        Args:
            feature_maps: The maps at strides 4 and 8, each of shape ``(N, C, H, W)``.

        Returns:
            The fused map at stride 4, for the recognizer, and the unchanged map at stride 8.
        """
        fine, coarse = feature_maps
        return self.fine(fine) + F.interpolate(self.coarse(coarse), scale_factor=2), coarse
