"""Adapts the text decoder and its key-value cache to the beam search, for greedy decoding."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from docmm.runtime.backend import Array, InferenceBackend
from docmm.structures.record import BYTE_TOKENS

from .attention_prior import compute_attention_prior

_FIRST_TAG_ID = 2 + len(BYTE_TOKENS)  # after the end token, the unknown token and the bytes


class DecoderInputs(NamedTuple):
    """The text decoder's inputs for the queries of one page.

    Attributes:
        conditions: The query embeddings, shape ``(queries, channels)``.
        bias: Added to the cross-attention logits, shape ``(queries, tokens)``.
        memory: Each layer's cross-attention keys and values, with the image tokens on axis 2.
        token_positions: ``(x, y)`` of the image tokens in feature map cells, shape ``(tokens, 2)``.
    """

    conditions: np.ndarray
    bias: Array
    memory: Sequence[Array]
    token_positions: np.ndarray


def _make_consecutive_slices(lengths: Iterable[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


class CachedBeamDecoder:
    """Holds one beam for each query.

    The image tokens of all pages are concatenated, and the bias restricts a query to its own page.

    Args:
        model: A backend with a ``step`` function.
        pages: The inputs of each page.
        use_attention_prior: Bias the attention toward the position after the last character.
    """

    def __init__(
        self,
        model: InferenceBackend,
        pages: Sequence[DecoderInputs],
        use_attention_prior: bool = False,
    ) -> None:
        self.ops = model.ops
        self.step_function = model.get_function('step')
        to_device = self.ops.to_device
        conditions, biases, memories, token_positions = zip(*pages, strict=True)
        query_slices = _make_consecutive_slices(map(len, conditions))
        token_slices = _make_consecutive_slices(map(len, token_positions))
        self.page_blocks = list(zip(query_slices, token_slices, strict=True))
        self.conditions = to_device(np.concatenate(conditions))
        query_count, channels = self.conditions.shape
        bias_shape = query_count, token_slices[-1].stop
        self.bias = to_device(np.full(bias_shape, -np.inf, np.float32))
        for block, page_bias in zip(self.page_blocks, biases, strict=True):
            self.bias[block] = page_bias
        self.memory = [self.ops.lib.concatenate(parts, 2) for parts in zip(*memories, strict=True)]
        layer_count = len(self.memory) // 2
        self.kv_cache = to_device(np.zeros((layer_count, 0, query_count, 2 * channels), np.float32))
        self.self_attention_mask = to_device(
            np.where(np.eye(query_count), 0, -np.inf).astype(np.float32)
        )
        self.active_indices = to_device(np.arange(query_count))
        self.start_positions = to_device(np.zeros(query_count, np.float32))
        self.attention_sums = to_device(np.zeros(bias_shape, np.float32))
        self.last_attended_indices = self.active_indices  # a placeholder until the first step
        self.token_positions = None
        if use_attention_prior:
            self.token_positions = to_device(np.concatenate(token_positions).astype(np.float32))

    def get_attention_sums(self) -> list[np.ndarray]:
        """Get the cross-attention weights, summed over the steps so far.

        Returns:
            For each page, an array of shape ``(queries, tokens)``.
        """
        attention_sums = self.ops.to_numpy(self.attention_sums)
        return [attention_sums[block] for block in self.page_blocks]

    def step(self, tokens: Array) -> Array:
        """Run one decoding step.

        Args:
            tokens: The last token of each active query, shape ``(queries, 1)``.

        Returns:
            Log-probabilities of the next token, shape ``(queries, 1, vocabulary)``.
        """
        lib = self.ops.lib
        layer_count, step_count, query_count, channels = self.kv_cache.shape
        bias = self.bias
        if self.token_positions is not None and step_count:
            last_positions = self.token_positions[self.last_attended_indices]
            log_prior = lib.log(compute_attention_prior(self.token_positions, last_positions))
            bias = bias + log_prior * (tokens < _FIRST_TAG_ID)
        log_probabilities, new_kv, attention_weights = self.step_function(
            self.kv_cache.reshape(layer_count, step_count * query_count, channels),
            tokens.ravel(),
            self.start_positions[:query_count] + step_count,
            self.conditions,
            lib.tile(self.self_attention_mask[:query_count, :query_count], (step_count + 1,)),
            bias,
            *self.memory,
        )
        self.kv_cache = lib.concatenate([self.kv_cache, new_kv[:, None]], 1)
        self.last_attended_indices = attention_weights.argmax(1)
        # A finished sequence receives the end token again, and its attention is not counted.
        is_unfinished = tokens > 0 if step_count else 1
        self.attention_sums[self.active_indices] += attention_weights * is_unfinished
        return log_probabilities[:, None]

    def reorder(self, parents: Array) -> None:
        """Drop the state of finished queries.

        Args:
            parents: The indices of the queries that remain active, shape ``(queries, 1)``.
        """
        indices = parents.ravel()
        if len(indices) < len(self.active_indices):
            self.kv_cache = self.kv_cache[:, :, indices]
            self.conditions = self.conditions[indices]
            self.bias = self.bias[indices]
            self.active_indices = self.active_indices[indices]
            self.last_attended_indices = self.last_attended_indices[indices]
