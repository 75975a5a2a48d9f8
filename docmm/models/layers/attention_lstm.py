"""The LSTM decoder with additive attention."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.registry import MODELS

from .input_feeding_lstm import AttentionMemory, InputFeedingLSTM


@MODELS.register_module()
class AttentionLSTM(InputFeedingLSTM):
    """An input-feeding LSTM with additive attention. The defaults are those of im2latex.

    Args:
        in_channels: The channel count of the feature map.
        num_classes: The vocabulary size.
        embedding_dim: The size of a token embedding.
        hidden_size: The size of the hidden state.
        output_size: The size of the output, which is classified and fed to the next step.
        attention_dim: The size of a key and of a query.
        coverage: If given, the odd ``(rows, columns)`` of the window of accumulated attention that
            contributes to each position's score.
        dropout: The dropout probability of the hidden state and the output.
        init_cfg: mmengine's initialization config.
    """

    coverage_projection: nn.Linear | None

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        embedding_dim: int = 80,
        hidden_size: int = 512,
        output_size: int = 512,
        attention_dim: int = 512,
        coverage: tuple[int, int] | None = None,
        dropout: float = 0.0,
        init_cfg: dict | None = None,
    ) -> None:
        key = nn.Linear(in_channels, attention_dim, bias=False)
        query = nn.Linear(hidden_size, attention_dim, bias=False)
        coverage_projection = None
        if coverage:
            coverage_projection = nn.Linear(coverage[0] * coverage[1], attention_dim, bias=False)
        super().__init__(
            in_channels,
            num_classes,
            embedding_dim=embedding_dim,
            hidden_size=hidden_size,
            output_size=output_size,
            value_size=in_channels,
            coverage=coverage,
            dropout=dropout,
            init_cfg=init_cfg,
            key=key,
            query=query,
            coverage_projection=coverage_projection,
        )
        self.score = nn.Parameter(torch.randn(attention_dim) * 2 / attention_dim**0.5)

    @override
    def prepare_memory(self, features: Tensor, valid_mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # The factors of 2 in this class implement tanh(x) = 2 * sigmoid(2 * x) - 1, which torch
        # computes four times as fast. Softmax is invariant to the constant term.
        return self._compute_initial_state(features, valid_mask), 2 * self.key(features), features

    @override
    def _compute_attention(
        self,
        hidden: Tensor,
        attention_state: list[Tensor],
        coverage: Tensor,
        memory: AttentionMemory,
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        query = 2 * memory.project_query(hidden)[:, :, None]
        if self.coverage_projection is None:
            energy = memory.keys + query
        else:
            window_size = self.coverage_projection.in_features
            # Prepend the constants 0 and 1, to which neighbor_indices refers.
            padded_coverage = F.pad(F.pad(coverage.clamp(max=2), (1, 0), value=1), (1, 0))
            windows = padded_coverage.gather(2, memory.neighbor_indices)
            windows = windows.view(*padded_coverage.shape[:2], -1, window_size + 1)
            # The query is the bias row of this weight, which saves a pass over the feature map.
            weight = F.pad(2 * self.coverage_projection.weight.T, (0, 0, 0, 1))
            weight = weight + F.pad(query, (0, 0, window_size, 0))
            energy = (windows @ weight).add_(memory.keys)
        # ONNX Runtime multiplies by a one-column matrix several times as fast as by a vector.
        scores = energy.sigmoid_().flatten(0, 2) @ (2 * self.score[:, None])
        attention = (scores.view_as(coverage) + memory.padding).softmax(2)
        return attention, [memory.pool_values(attention)], []
