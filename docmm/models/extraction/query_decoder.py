"""SeRum's query decoder, which predicts a mask for each query."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.models.backbones.projection_net import ProjectionBlock
from docmm.models.layers.transformer import DecoderLayer
from docmm.registry import MODELS

_MASK_LOGIT_BIAS = -4.0  # A query's mask covers a small fraction of the page.


@MODELS.register_module()
class QueryDecoder(BaseModule):
    """Predicts an embedding, a mask and a presence logit for each query.

    Learned queries attend to each other. A prompted query attends only to itself, so its outputs
    are independent of the other prompts.

    Args:
        in_channels: The width of the image features.
        channels: The width of the queries.
        num_heads: The number of attention heads.
        hidden_size: The hidden width of each layer's MLP.
        num_layers: The number of decoder layers.
        num_learned_queries: The number of queries that detect text lines.
        mask_channels: The width of the pixel embeddings.
        upsample: The resolution of the masks, relative to the image features.
        context_dilations: One ``ProjectionBlock`` for each dilation adds row and column context to
            the pixel embeddings, for an encoder with a small receptive field.
        init_cfg: mmengine's initialization config.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int,
        num_heads: int = 16,
        hidden_size: int = 4096,
        num_layers: int = 4,
        num_learned_queries: int = 50,
        mask_channels: int = 256,
        upsample: int = 4,
        context_dilations: Sequence[int] = (),
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.num_learned_queries = num_learned_queries
        self.upsample = upsample
        self.learned = nn.Parameter(torch.randn(num_learned_queries, channels))
        self.phrase = nn.Conv1d(channels, channels, 5, padding=2)
        self.pixels = nn.Conv2d(in_channels, mask_channels, 1)
        self.position_embedding = nn.Parameter(0.1 * torch.randn(mask_channels * 16 * 8))
        context_blocks = [
            ProjectionBlock(mask_channels, mask_channels // 2, dilation)
            for dilation in context_dilations
        ]
        self.context = nn.Sequential(*context_blocks)
        self.pixel_norm = nn.LayerNorm(mask_channels)
        self.norm = nn.LayerNorm(channels)
        self.layers = nn.ModuleList(
            DecoderLayer(channels, mask_channels, num_heads, hidden_size) for _ in range(num_layers)
        )
        self.mask = nn.Sequential(
            nn.Linear(channels, channels), nn.ReLU(), nn.Linear(channels, mask_channels)
        )
        self.presence = nn.Linear(channels, 1)

    def _embed_pixels(self, features: Tensor) -> Tensor:
        """Map ``(pages, H, W, in_channels)`` to ``(pages, H, W, mask_channels)``."""
        embeddings = self.pixels(features.permute(0, 3, 1, 2))
        position_embedding = F.interpolate(
            self.position_embedding.view(1, -1, 16, 8), embeddings.shape[2:], mode='bilinear'
        )
        return self.pixel_norm(self.context(embeddings + position_embedding).permute(0, 2, 3, 1))

    def _pool_prompts(self, prompts: Tensor, valid_mask: Tensor) -> Tensor:
        """Average each prompt's token embeddings and their n-gram features."""
        # A single byte carries little information, so a convolution adds n-gram features.
        ngrams = F.relu(self.phrase((prompts * valid_mask).flatten(0, 1).transpose(1, 2)))
        sums = ((prompts + ngrams.transpose(1, 2).reshape(prompts.shape)) * valid_mask).sum(2)
        return sums / valid_mask.sum(2).clamp(min=1)

    def forward(
        self, features: Tensor, prompts: Tensor, valid_mask: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Decode the learned queries, followed by the prompted ones.

        Args:
            features: Shape ``(pages, H, W, in_channels)``.
            prompts: Token embeddings of shape ``(pages, prompts, length, channels)``.
            valid_mask: 0 for padding and otherwise 1, shape ``(pages, prompts, length, 1)``.

        Returns:
            The last layer's embeddings, shape ``(pages, queries, channels)``; presence logits,
            shape ``(layers, pages, queries)``; and mask logits, shape
            ``(layers, pages, queries, upsample * H, upsample * W)``.
        """
        pixel_embeddings = self._embed_pixels(features)
        image_tokens = pixel_embeddings.flatten(1, 2)
        pixel_embeddings = pixel_embeddings.permute(0, 3, 1, 2)
        if self.upsample > 1:
            pixel_embeddings = F.interpolate(
                pixel_embeddings, scale_factor=self.upsample, mode='bilinear'
            )
        prompted_queries = self._pool_prompts(prompts, valid_mask)
        x = torch.cat([self.learned.expand(features.shape[0], -1, -1), prompted_queries], 1)
        # The learned queries form group 0, and each prompted query has a separate group.
        query_indices = torch.arange(x.shape[1], device=x.device)
        group_ids = (query_indices + 1 - self.num_learned_queries).clamp(min=0)
        self_attention_mask = (group_ids[:, None] == group_ids).float().log()
        layer_outputs = []
        for layer in self.layers:
            memory = layer.compute_cross_attention_kv(image_tokens)  # type: ignore[operator]
            x = layer(x, self_attention_mask, memory)[0]
            layer_outputs.append(self.norm(x))
        embeddings = torch.stack(layer_outputs)
        mask_logits = (self.mask(embeddings) @ pixel_embeddings.flatten(2)).float()
        mask_shape = pixel_embeddings.shape[2], pixel_embeddings.shape[3]
        mask_logits = (mask_logits + _MASK_LOGIT_BIAS).reshape(*embeddings.shape[:3], *mask_shape)
        return layer_outputs[-1], self.presence(embeddings)[..., 0].float(), mask_logits

    def compute_token_scores(self, masks: Tensor) -> Tensor:
        """Compute the relevance of each image token to each query.

        Args:
            masks: Probabilities of shape ``(pages, queries, upsample * H, upsample * W)``.

        Returns:
            The masks at the features' resolution, smoothed, shape ``(pages, queries, H * W)``.
        """
        pooled = F.max_pool2d(masks, self.upsample) if self.upsample > 1 else masks
        return F.avg_pool2d(pooled, 3, 1, 1).flatten(2)
