"""A transformer decoder layer, and the text decoder that is built from it."""

from collections.abc import Sequence

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn

from docmm.errors import OptionError
from docmm.models.exportable import ExportSpec
from docmm.registry import MODELS

from .attention import apply_attention, compute_attention_weights


class DecoderLayer(nn.Module):
    """Pre-norm self-attention, cross-attention to the image tokens, and an MLP.

    The sequences of a page are packed along one axis and separated by the self-attention mask.
    They therefore need no padding, and share one copy of the page's keys and values.

    Args:
        channels: The width of the layer.
        memory_channels: The width of the image tokens.
        num_heads: The number of attention heads.
        hidden_size: The hidden width of the MLP.

    Raises:
        OptionError: ``channels`` is not divisible by ``num_heads``.
    """

    def __init__(
        self, channels: int, memory_channels: int, num_heads: int, hidden_size: int
    ) -> None:
        super().__init__()
        if channels % num_heads:
            raise OptionError(f'channels={channels} must be divisible by num_heads={num_heads}')
        self.num_heads = num_heads
        self.head_dim = channels // num_heads
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(2))
        self.self_attn_query = nn.Linear(channels, channels)
        self.self_attn_output = nn.Linear(channels, channels)
        self.query = nn.Linear(channels, channels)
        self.output = nn.Linear(channels, channels)
        self.self_attn_kv = nn.Linear(channels, 2 * channels)
        self.cross_attn_kv = nn.Linear(memory_channels, 2 * channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, hidden_size),
            nn.ReLU(),
            nn.Linear(hidden_size, channels),
        )

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], x.shape[1], -1, self.head_dim).transpose(1, 2)

    def _split_kv(self, kv: Tensor) -> tuple[Tensor, ...]:
        return self._split_heads(kv).split([self.num_heads] * 2, 1)

    def compute_cross_attention_kv(self, image_tokens: Tensor) -> tuple[Tensor, ...]:
        """Project the image tokens for the cross-attention.

        Args:
            image_tokens: Shape ``(pages, tokens, memory_channels)``.

        Returns:
            The keys and the values, each of shape ``(pages, num_heads, tokens, head_dim)``.
        """
        return self._split_kv(self.cross_attn_kv(image_tokens))

    def forward(
        self,
        x: Tensor,
        self_attention_mask: Tensor,
        memory: Sequence[Tensor],
        cross_attention_bias: Tensor | None = None,
        kv_cache: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Apply the layer.

        Args:
            x: Shape ``(pages, n, channels)``.
            self_attention_mask: Additive, shape ``(pages, 1, n, cached + n)``.
            memory: The result of :meth:`compute_cross_attention_kv`.
            cross_attention_bias: Additive, shape ``(pages, 1, n, tokens)``.
            kv_cache: The keys and values of earlier steps, shape ``(pages, cached, 2 * channels)``.

        Returns:
            The updated ``x``; its keys and values for the cache, shape
            ``(pages, n, 2 * channels)``; and the cross-attention queries, shape
            ``(pages, num_heads, n, head_dim)``.
        """
        normalized = self.norms[0](x)
        new_kv = self.self_attn_kv(normalized)
        kv = new_kv if kv_cache is None else torch.cat([kv_cache, new_kv], 1)
        keys, values = self._split_kv(kv)
        self_queries = self._split_heads(self.self_attn_query(normalized))
        context = apply_attention(self_queries, keys, values, self_attention_mask)
        x = x + self.self_attn_output(context.transpose(1, 2).flatten(2))
        cross_queries = self._split_heads(self.query(self.norms[1](x)))
        context = apply_attention(cross_queries, memory[0], memory[1], cross_attention_bias)
        x = x + self.output(context.transpose(1, 2).flatten(2))
        return x + self.mlp(x), new_kv, cross_queries


@MODELS.register_module()
class TextDecoder(BaseModule):
    """Decodes one sequence for each query. The defaults are the size of four layers of mBART.

    Args:
        in_channels: The width of the image tokens.
        num_classes: The vocabulary size.
        channels, num_heads, hidden_size: As for :class:`DecoderLayer`.
        num_layers: The number of decoder layers.
        init_cfg: mmengine's initialization config.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        channels: int = 1024,
        num_heads: int = 16,
        hidden_size: int = 4096,
        num_layers: int = 4,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.channels = channels
        self.embedding = nn.Embedding(num_classes, channels)
        self.layers = nn.ModuleList(
            DecoderLayer(channels, in_channels, num_heads, hidden_size) for _ in range(num_layers)
        )
        self.norm = nn.LayerNorm(channels)
        self.classifier = nn.Linear(channels, num_classes, bias=False)

    def compute_cross_attention_kv(self, image_tokens: Tensor) -> list[Tensor]:
        """Project the image tokens for every layer.

        Args:
            image_tokens: Shape ``(pages, tokens, in_channels)``.

        Returns:
            Each layer's keys, followed by its values, as one flat list.
        """
        memory: list[Tensor] = []
        for layer in self.layers:
            memory += layer.compute_cross_attention_kv(image_tokens)  # type: ignore[operator]
        return memory

    def forward(
        self,
        token_ids: Tensor,
        positions: Tensor,
        conditions: Tensor,
        self_attention_mask: Tensor,
        cross_attention_bias: Tensor,
        memory: Sequence[Tensor],
        kv_cache: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Predict the next token at each position of the packed sequences.

        Args:
            token_ids: Shape ``(pages, n)``.
            positions: Each token's position in its sequence, shape ``(pages, n)``.
            conditions: The embedding of each token's query, shape ``(pages, n, channels)``.
            self_attention_mask, cross_attention_bias: As for :meth:`DecoderLayer.forward`.
            memory: The result of :meth:`compute_cross_attention_kv`.
            kv_cache: Shape ``(layers, pages, cached, 2 * channels)``.

        Returns:
            Logits of shape ``(pages, n, num_classes)``; the new cache entries, shape
            ``(layers, pages, n, 2 * channels)``; and for each layer the cross-attention weights of
            its first head, shape ``(pages, n, tokens)``.
        """
        frequency_count = self.channels // 2
        exponents = torch.arange(frequency_count, device=token_ids.device) / frequency_count
        angles = positions[..., None] * 1000.0**-exponents
        x = self.embedding(token_ids) + torch.cat([angles.sin(), angles.cos()], 2) + conditions
        cache_entries = []
        attention_weights = []
        for index, layer in enumerate(self.layers):
            keys, values = memory[2 * index : 2 * index + 2]
            layer_cache = None if kv_cache is None else kv_cache[index]
            x, new_kv, queries = layer(
                x, self_attention_mask, (keys, values), cross_attention_bias, layer_cache
            )
            cache_entries.append(new_kv)
            attention_weights.append(
                compute_attention_weights(queries[:, 0], keys[:, 0], cross_attention_bias[:, 0])
            )
        return self.classifier(self.norm(x)), torch.stack(cache_entries), attention_weights

    def _decode_step(
        self,
        kv_cache: Tensor,
        token_ids: Tensor,
        positions: Tensor,
        conditions: Tensor,
        self_attention_mask: Tensor,
        cross_attention_bias: Tensor,
        *memory: Tensor,
    ) -> tuple[Tensor, ...]:
        """Return log-probabilities, new cache entries and the layers' mean attention weights.

        Only ``memory`` has a page axis, of length 1.
        """
        logits, new_kv, attention_weights = self(
            token_ids[None],
            positions[None],
            conditions[None],
            self_attention_mask[None, None],
            cross_attention_bias[None, None],
            memory,
            kv_cache[:, None],
        )
        return logits[0].log_softmax(1), new_kv[:, 0], torch.stack(attention_weights).mean(0)[0]

    def get_step_export_spec(self, in_channels: int) -> ExportSpec:
        """Describe the decoding step that ``CachedBeamDecoder`` runs.

        Args:
            in_channels: The width of the image tokens.

        Returns:
            The step function, with example inputs for 3 queries, 2 cached steps and 5 image tokens.
        """
        memory = self.compute_cross_attention_kv(self.norm.weight.new_zeros(1, 5, in_channels))
        inputs = [
            (torch.zeros(len(self.layers), 6, 2 * self.channels), (1,)),
            (torch.zeros(3, dtype=torch.long), (0,)),
            (torch.zeros(3), (0,)),
            (torch.zeros(3, self.channels), (0,)),
            (torch.zeros(3, 9), (0, 1)),
            (torch.zeros(3, 5), (0, 1)),
            *((tensor.detach(), (2,)) for tensor in memory),
        ]
        return ExportSpec(self._decode_step, inputs)
