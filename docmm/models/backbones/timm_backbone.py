"""Wraps a timm model as a backbone."""

from collections.abc import Sequence
from typing import Any, override

from mmengine.model import BaseModule
from torch import Tensor

from docmm.errors import NotFoundError
from docmm.registry import MODELS


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """Computes the feature maps of a timm model.

    Args:
        name: The model's name in timm.
        out_indices: The stages whose maps are returned.
        pretrained: Download timm's weights in :meth:`init_weights`, when training starts.
        **kwargs: Arguments of ``timm.create_model``, such as ``in_chans``.

    Raises:
        NotFoundError: timm is not installed.
    """

    def __init__(
        self, name: str, out_indices: Sequence[int] = (-1,), pretrained: bool = False, **kwargs: Any
    ) -> None:
        super().__init__()
        self.name = name
        self.pretrained = pretrained
        self.options: dict[str, Any] = dict(
            kwargs, features_only=True, out_indices=tuple(out_indices)
        )
        self.network = self._create_network(pretrained=False)

    def _create_network(self, pretrained: bool) -> Any:
        try:
            import timm
        except ImportError:
            raise NotFoundError('TimmBackbone requires timm: pip install timm') from None
        return timm.create_model(self.name, pretrained, **self.options)

    @override
    def init_weights(self) -> None:
        if self.pretrained:
            self.network.load_state_dict(self._create_network(pretrained=True).state_dict())

    def forward(self, images: Tensor) -> list[Tensor]:
        """Compute the feature maps.

        Args:
            images: Shape ``(N, C, H, W)``.

        Returns:
            One map for each of ``out_indices``, with the channels first.
        """
        feature_maps = list(self.network(images))
        if getattr(self.network, 'output_fmt', None) == 'NHWC':
            return [feature_map.permute(0, 3, 1, 2) for feature_map in feature_maps]
        return feature_maps
