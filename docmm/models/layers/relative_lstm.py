"""The LSTM decoder whose attention is relative to the previously attended position.

A score is the dot product of a query and a key, which costs a fraction of an additive score. Both
get rotary position embeddings, as in RoFormer (Su et al., 2021): a key is rotated by its position,
and the query by the *focus*, the attention-weighted mean rotation of the previous step. A score
therefore depends on a position's offset from the focus, so the model generalizes from short
sequences to long ones.
"""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.errors import OptionError
from docmm.registry import MODELS

from .input_feeding_lstm import AttentionMemory, InputFeedingLSTM

_COVERAGE_EPSILON = 0.02  # added to the coverage before its logarithm is taken
# Attention fails to converge if one optimizer step can change a score by a large amount.
_KEY_SCALE = 0.125
_COVERAGE_SCALE = 0.4


def _make_rotations(angles: Tensor) -> Tensor:
    """Convert angles to unit complex numbers: all real parts, then all imaginary parts."""
    return torch.cat([angles.cos(), angles.sin()], -1)


@MODELS.register_module()
class RelativeLSTM(InputFeedingLSTM):
    """An input-feeding LSTM with rotary attention. Its output layer also gets the focus's shift.

    Args:
        in_channels: The channel count of the feature map.
        num_classes: The vocabulary size.
        embedding_dim: The size of a token embedding.
        hidden_size: The size of the hidden state.
        output_size: The size of the output, which is classified and fed to the next step.
        attention_dim: The even size of a key: its real parts, followed by its imaginary parts.
        coverage: The odd ``(rows, columns)`` of the window of accumulated attention that
            contributes to each position's score. The query supplies the window's weights.
        dropout: The dropout probability of the hidden state and the output.
        init_cfg: mmengine's initialization config.

    Attributes:
        frequencies: Radians per row and per column, shape ``(2, attention_dim // 2)``.

    Raises:
        OptionError: ``attention_dim`` is odd, or ``coverage`` is missing or has an even side.
    """

    frequencies: Tensor

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        embedding_dim: int = 96,
        hidden_size: int = 192,
        output_size: int = 128,
        attention_dim: int = 64,
        coverage: tuple[int, int] = (3, 3),
        dropout: float = 0.0,
        init_cfg: dict | None = None,
    ) -> None:
        if attention_dim % 2:
            raise OptionError(f'attention_dim must be even, got {attention_dim}')
        if not coverage:
            raise OptionError(f'coverage must be (rows, columns), got {coverage}')
        window_size = coverage[0] * coverage[1]
        super().__init__(
            in_channels,
            num_classes,
            embedding_dim=embedding_dim,
            hidden_size=hidden_size,
            output_size=output_size,
            value_size=in_channels + attention_dim,
            coverage=coverage,
            dropout=dropout,
            init_cfg=init_cfg,
            key=nn.Linear(in_channels, attention_dim),
            query=nn.Linear(hidden_size, attention_dim + window_size),
        )
        self.attention_dim = attention_dim
        self.window_size = window_size
        self.state_sizes.append(attention_dim)  # the focus
        frequency_count = attention_dim // 2
        row_frequencies = torch.logspace(0.2, -1.7, frequency_count * 3 // 8)
        column_frequencies = torch.logspace(0.2, -2.2, frequency_count - len(row_frequencies))
        frequencies = torch.block_diag(row_frequencies, column_frequencies)
        self.register_buffer('frequencies', frequencies, persistent=False)
        # Initially, attention drifts to the right and away from covered positions.
        with torch.no_grad():
            self.key.bias.copy_(1.1 * _make_rotations(torch.zeros(frequency_count)))
            query_bias = 1.1 * _make_rotations(0.7 * frequencies[1])
            self.query.bias.copy_(F.pad(query_bias, (0, window_size)))
            self.query.bias[attention_dim + window_size // 2] = -0.3

    def _apply_rotations(
        self, vectors: Tensor, rotations: Tensor, inverse: bool = False
    ) -> list[Tensor]:
        """Multiply by ``rotations`` or their conjugates; return the real and imaginary parts."""
        split_sizes = [self.attention_dim // 2] * 2
        real, imaginary = vectors.split(split_sizes, -1)
        cos, sin = rotations.split(split_sizes, -1)
        if inverse:
            return [real * cos + imaginary * sin, imaginary * cos - real * sin]
        return [real * cos - imaginary * sin, real * sin + imaginary * cos]

    @override
    def prepare_memory(self, features: Tensor, valid_mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = torch.arange(valid_mask.shape[1], device=valid_mask.device)[:, None]
        columns = torch.arange(valid_mask.shape[2], device=valid_mask.device)[:, None]
        angles = (rows * self.frequencies[0])[:, None] + columns * self.frequencies[1]
        rotations = _make_rotations(angles)
        keys = torch.cat(self._apply_rotations(_KEY_SCALE * self.key(features), rotations), 3)
        # The focus starts at the middle of the left edge.
        middle_row = (valid_mask[:, :, 0].sum(1) - 1) / 2
        focus = _make_rotations(middle_row * self.frequencies[0])
        state = torch.cat([self._compute_initial_state(features, valid_mask), focus], 1)
        return state, keys, torch.cat([features, rotations.expand_as(keys)], 3)

    @override
    def _compute_attention(
        self,
        hidden: Tensor,
        attention_state: list[Tensor],
        coverage: Tensor,
        memory: AttentionMemory,
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        (previous_focus,) = attention_state
        projected = memory.project_query(hidden)
        query, window_weights = projected.split([self.attention_dim, self.window_size], 2)
        scores = memory.score_keys(torch.cat(self._apply_rotations(query, previous_focus), 2))
        log_coverage = (F.pad(coverage, (2, 0)) + _COVERAGE_EPSILON).log()
        windows = log_coverage.gather(2, memory.neighbor_indices)
        windows = windows.view(*windows.shape[:2], -1, self.window_size + 1)
        # Each window ends in a bias input, which gets the weight 0.
        coverage_scores = windows @ F.pad(_COVERAGE_SCALE * window_weights, (0, 1))[..., None]
        attention = (scores + coverage_scores.squeeze(3) + memory.padding).softmax(2)
        pooled = memory.pool_values(attention)
        context, focus = pooled.split([self.key.in_features, self.attention_dim], 2)
        focus_shift = self._apply_rotations(focus, previous_focus, inverse=True)
        return attention, [context, *focus_shift], [focus]
