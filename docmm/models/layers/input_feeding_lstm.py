"""An LSTM decoder with input feeding. Subclasses implement its attention over a 2-D feature map."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.errors import OptionError
from docmm.models.exportable import ExportSpec
from docmm.runtime.attention_decoder import compute_neighbor_indices
from docmm.runtime.beam_search import END

from .stepwise import StepwiseProduct

type Projection = Callable[[Tensor], Tensor]


class AttentionMemory(NamedTuple):
    """The encoder features of a batch, and the matrix products that attention applies to them.

    Attributes:
        keys: Shape ``(batch, 1, positions, channels)``.
        padding: An additive mask: 0, or minus infinity at padding. Shape ``(batch, 1, positions)``.
        neighbor_indices: For each beam, the result of
            :func:`docmm.runtime.attention_decoder.compute_neighbor_indices`.
        project_query: Maps the hidden state to the query.
        score_keys: Maps a query to its dot product with every key.
        pool_values: Maps attention weights to the weighted mean of the values.
    """

    keys: Tensor
    padding: Tensor
    neighbor_indices: Tensor
    project_query: Projection
    score_keys: Projection
    pool_values: Projection


class InputFeedingLSTM(BaseModule):
    """The base class of the attention decoders.

    The decoder state consists of the hidden state, the cell state, the previous output and any
    attention state that a subclass appends to ``state_sizes``.

    Args:
        in_channels: The channel count of the feature map.
        num_classes: The vocabulary size.
        embedding_dim: The size of a token embedding.
        hidden_size: The size of the hidden state and of the cell state.
        output_size: The size of the output, which is classified and fed to the next step.
        value_size: The channel count of the attention values.
        coverage: The odd ``(rows, columns)`` of the coverage window, or None.
        dropout: The dropout probability of the hidden state and the output.
        init_cfg: mmengine's initialization config.
        **attention_layers: The subclass's layers, which include ``key`` and ``query``.

    Raises:
        OptionError: A side of ``coverage`` is even.
    """

    key: nn.Linear
    query: nn.Linear

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        *,
        embedding_dim: int,
        hidden_size: int,
        output_size: int,
        value_size: int,
        coverage: tuple[int, int] | None,
        dropout: float,
        init_cfg: dict | None,
        **attention_layers: nn.Linear | None,
    ) -> None:
        super().__init__(init_cfg)
        if coverage and coverage[0] * coverage[1] % 2 == 0:
            raise OptionError(f'coverage must have odd sides, got {coverage}')
        self.value_size = value_size
        self.state_sizes = [hidden_size, hidden_size, output_size]
        self.coverage = coverage
        # The row of END is the learned start embedding.
        self.embedding = nn.Embedding(num_classes, embedding_dim)
        self.first_state = nn.Linear(in_channels, sum(self.state_sizes))
        self.token_gates = nn.Linear(embedding_dim, 4 * hidden_size)
        self.state_gates = nn.Linear(hidden_size + output_size, 4 * hidden_size, bias=False)
        # Registered here, because a checkpoint matches optimizer state to parameters by position.
        for name, layer in attention_layers.items():
            setattr(self, name, layer)
        self.output = nn.Linear(hidden_size + value_size, output_size, bias=False)
        self.classifier = nn.Linear(output_size, num_classes, bias=False)
        self.dropout = nn.Dropout(dropout)
        with torch.no_grad():
            self.token_gates.bias[hidden_size : 2 * hidden_size] = 1  # the forget gate
            self.embedding.weight.mul_(0.5)
            self.output.weight.mul_(2)
            self.classifier.weight.mul_(2)

    @abstractmethod
    def prepare_memory(self, features: Tensor, valid_mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Compute everything that depends only on the encoder's features.

        Args:
            features: Shape ``(batch, height, width, in_channels)``.
            valid_mask: 1, or 0 at padding. Shape ``(batch, height, width, 1)``.

        Returns:
            The initial state, shape ``(batch, sum(state_sizes))``, and the keys and the values,
            each of shape ``(batch, height, width, channels)``.
        """

    @abstractmethod
    def _compute_attention(
        self,
        hidden: Tensor,
        attention_state: list[Tensor],
        coverage: Tensor,
        memory: AttentionMemory,
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """Attend to the features for one step.

        Args:
            hidden: Shape ``(batch, beams, hidden_size)``.
            attention_state: The subclass's parts of the decoder state.
            coverage: The accumulated attention weights, shape ``(batch, beams, positions)``.
            memory: The keys and the values.

        Returns:
            The attention weights, shaped like ``coverage``; the context vectors, with
            ``value_size`` channels in total; and the next ``attention_state``.
        """

    def _compute_initial_state(self, features: Tensor, valid_mask: Tensor) -> Tensor:
        mean_features = (features * valid_mask).sum((1, 2)) / valid_mask.sum((1, 2))
        return self.first_state(mean_features).tanh()

    def _update_state(
        self,
        project_gates: Projection,
        project_output: Projection,
        state: Sequence[Tensor],
        coverage: Tensor,
        memory: AttentionMemory,
    ) -> tuple[list[Tensor], Tensor]:
        """Return the next state, in parts of shape ``(batch, beams, size)``, and the attention."""
        hidden, cell, output, *attention_state = state
        hidden_size = self.state_sizes[0]
        preactivations = project_gates(torch.cat([hidden, output], 2))
        gates, candidate = preactivations.split([3 * hidden_size, hidden_size], 2)
        input_gate, forget_gate, output_gate = gates.sigmoid().split([hidden_size] * 3, 2)
        cell = forget_gate * cell + input_gate * candidate.tanh()
        hidden = output_gate * cell.tanh()
        dropped_hidden = self.dropout(hidden)
        attention, contexts, attention_state = self._compute_attention(
            dropped_hidden, attention_state, coverage, memory
        )
        output = self.dropout(project_output(torch.cat([dropped_hidden, *contexts], 2)).tanh())
        return [hidden, cell, output, *attention_state], attention

    def forward(self, features: Tensor, valid_mask: Tensor, targets: Tensor) -> Tensor:
        """Decode with teacher forcing.

        Args:
            features: Shape ``(batch, height, width, in_channels)``.
            valid_mask: False at padding, shape ``(batch, height, width)``.
            targets: Token IDs, shape ``(batch, steps)``.

        Returns:
            Logits of shape ``(batch, steps, num_classes)``.
        """
        flat_mask = valid_mask.flatten(1)[:, None].float()

        def make_product(weight: Tensor, bias: Tensor | None = None) -> StepwiseProduct:
            offsets = flat_mask.new_zeros(weight.shape[-1]) if bias is None else bias
            return StepwiseProduct(weight, offsets.expand(*targets.shape, -1))

        previous_tokens = F.pad(targets[:, :-1], (1, 0), value=END)
        token_gates = self.token_gates(self.embedding(previous_tokens))
        # Under autocast, the two large products use the autocast dtype. The state stays in fp32.
        gate_weight = self.state_gates.weight.T.to(token_gates.dtype)
        output_weight = self.output.weight.T.to(token_gates.dtype)
        with torch.autocast(features.device.type, enabled=False):
            initial_state, keys, values = self.prepare_memory(
                features.float(), valid_mask[..., None].float()
            )
            keys = keys.flatten(1, 2)
            values = values.flatten(1, 2)
            height, width = valid_mask.shape[1:]
            neighbor_indices = torch.tensor(
                compute_neighbor_indices(height, width, self.coverage), device=keys.device
            )
            memory = AttentionMemory(
                keys=keys[:, None],
                padding=flat_mask.log(),
                neighbor_indices=neighbor_indices.expand(len(keys), 1, -1),
                project_query=make_product(self.query.weight.T, self.query.bias),
                score_keys=make_product(keys.mT),
                pool_values=make_product(values),
            )
            project_gates = StepwiseProduct(gate_weight, token_gates.float())
            project_output = make_product(output_weight)
            state = initial_state[:, None].split(self.state_sizes, 2)
            coverage = torch.zeros_like(flat_mask)
            outputs = []
            for _ in range(targets.shape[1]):
                state, attention = self._update_state(
                    project_gates, project_output, state, coverage, memory
                )
                coverage = coverage + attention.detach()
                outputs.append(state[2])
            return self.classifier(torch.cat(outputs, 1))

    def _decode_step(
        self,
        tokens: Tensor,
        state: Tensor,
        coverage: Tensor,
        keys: Tensor,
        values: Tensor,
        padding: Tensor,
        neighbor_indices: Tensor,
    ) -> tuple[Tensor, ...]:
        """Return the log-probabilities of the next token, the next state and the attention."""
        gate_table = self.token_gates(self.embedding.weight)  # ONNX Runtime folds this constant.

        def project_gates(inputs: Tensor) -> Tensor:
            return self.state_gates(inputs) + F.embedding(tokens, gate_table)

        def score_keys(query: Tensor) -> Tensor:
            # Transposing the query instead of the keys avoids a copy of the keys.
            return (keys.squeeze(1) @ query.transpose(1, 2)).transpose(1, 2)

        def pool_values(attention: Tensor) -> Tensor:
            return attention @ values

        memory = AttentionMemory(
            keys, padding, neighbor_indices, self.query, score_keys, pool_values
        )
        next_state, attention = self._update_state(
            project_gates, self.output, state.split(self.state_sizes, 2), coverage, memory
        )
        return self.classifier(next_state[2]).log_softmax(2), torch.cat(next_state, 2), attention

    def get_step_export_spec(self) -> ExportSpec:
        """Describe one decoding step.

        Returns:
            The graph that :class:`docmm.runtime.attention_decoder.AttentionBeamDecoder` runs.
        """
        # The examples have 2 inputs, 3 beams and a 2 x 2 feature map.
        neighbor_indices = torch.tensor(compute_neighbor_indices(2, 2, self.coverage))
        inputs = [
            (torch.zeros(2, 3, dtype=torch.long), (0, 1)),  # tokens
            (torch.zeros(2, 3, sum(self.state_sizes)), (0, 1)),  # state
            (torch.zeros(2, 3, 4), (0, 1, 2)),  # coverage
            (torch.zeros(2, 1, 4, self.key.out_features), (0, 2)),  # keys
            (torch.zeros(2, 4, self.value_size), (0, 1)),  # values
            (torch.zeros(2, 1, 4), (0, 2)),  # padding
            (neighbor_indices.expand(2, 3, -1), (0, 1, 2)),
        ]
        return ExportSpec(self._decode_step, inputs)
