"""Adapts the ``step`` graph of an attention LSTM to beam search, on any runtime."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .backend import Array, InferenceBackend, NumpyOps


def compute_neighbor_indices(height: int, width: int, kernel: Sequence[int] | None) -> np.ndarray:
    """Compute the gather indices that unfold a coverage map into one window per position.

    The indices refer to the vector ``[0, 1, *flattened_map]``. Positions outside the map refer to
    its 0. Each window is followed by the index of its 1, which serves as a bias input.

    Args:
        height: The map's row count.
        width: The map's column count.
        kernel: The window's odd ``(rows, columns)``. None means ``(1, 1)``.

    Returns:
        int64 of shape ``(height * width * (rows * columns + 1),)``.
    """
    rows, columns = kernel or (1, 1)
    indices = np.arange(2, 2 + height * width, dtype=np.int64).reshape(height, width)
    indices = np.pad(indices, ((rows // 2,) * 2, (columns // 2,) * 2))
    windows = np.lib.stride_tricks.sliding_window_view(indices, (rows, columns))
    windows = windows.reshape(height * width, -1)
    return np.pad(windows, ((0, 0), (0, 1)), constant_values=1).ravel()


class EncoderOutput(NamedTuple):
    """A batch of encoded inputs whose feature maps have one size.

    Attributes:
        state: The initial decoder state, shape ``(batch, channels)``.
        keys: Shape ``(batch, height, width, key_channels)``.
        values: Shape ``(batch, height, width, value_channels)``.
        padding: An additive attention mask: 0, or minus infinity at padding. Shape
            ``(batch, height, width, 1)``.
    """

    state: Array
    keys: Array
    values: Array
    padding: Array


def _concatenate_maps(ops: NumpyOps, maps: Sequence[Array], fill_value: float) -> Array:
    """Flatten ``(batch, height, width, channels)`` maps, pad them to one length and concatenate."""
    sequences = [array.reshape(len(array), -1, array.shape[-1]) for array in maps]
    if len(sequences) == 1:
        return sequences[0]
    batch_size = sum(map(len, sequences))
    max_length = max(sequence.shape[1] for sequence in sequences)
    fill_vector = ops.to_device(np.full(sequences[0].shape[2], fill_value, np.float32))
    result = ops.lib.tile(fill_vector, (batch_size, max_length, 1))
    start = 0
    for sequence in sequences:
        result[start : start + len(sequence), : sequence.shape[1]] = sequence
        start += len(sequence)
    return result


def _stack_neighbor_indices(
    ops: NumpyOps, outputs: Sequence[EncoderOutput], kernel: Sequence[int] | None, beam_size: int
) -> Array:
    """Return the zero-padded neighbor indices of every beam, shape ``(batch, beam_size, n)``."""
    rows = [
        compute_neighbor_indices(output.keys.shape[1], output.keys.shape[2], kernel)
        for output in outputs
    ]
    max_length = max(map(len, rows))
    table = np.array([np.pad(row, (0, max_length - len(row))) for row in rows])
    row_indices = np.arange(len(outputs)).repeat([len(output.keys) for output in outputs])
    return ops.to_device(table)[ops.to_device(row_indices[:, None].repeat(beam_size, 1))]


class AttentionBeamDecoder:
    """A :class:`docmm.runtime.beam_search.Decoder` whose beams share their input's features.

    Args:
        model: A backend with the graph ``step``.
        beam_size: The number of beams per input.
        encoder_outputs: The inputs, in one or more batches. Maps are flattened before they are
            padded, so little is wasted if their areas are similar, whatever their shapes.

    Attributes:
        attention: The weights of the last step, shape ``(batch, beam_size, positions)``.
    """

    def __init__(
        self, model: InferenceBackend, beam_size: int, encoder_outputs: Sequence[EncoderOutput]
    ) -> None:
        self.ops = ops = model.ops
        self._run_step = model.get_function('step')
        states, key_maps, value_maps, padding_maps = zip(*encoder_outputs, strict=True)
        keys = _concatenate_maps(ops, key_maps, 0)
        values = _concatenate_maps(ops, value_maps, 0)
        padding = _concatenate_maps(ops, padding_maps, -np.inf)
        kernel = model.settings['coverage']
        neighbor_indices = _stack_neighbor_indices(ops, encoder_outputs, kernel, beam_size)
        self._memory = [keys[:, None], values, padding[:, None, :, 0], neighbor_indices]
        self._state = ops.lib.tile(ops.lib.concatenate(states)[:, None], (1, beam_size, 1))
        self._coverage = ops.to_device(np.zeros((len(keys), beam_size, keys.shape[1]), np.float32))

    def step(self, tokens: Array) -> Array:
        """See :meth:`docmm.runtime.beam_search.Decoder.step`."""
        log_probabilities, self._state, self.attention = self._run_step(
            tokens, self._state, self._coverage, *self._memory
        )
        self._coverage += self.attention
        return log_probabilities

    def reorder(self, parents: Array) -> None:
        """See :meth:`docmm.runtime.beam_search.Decoder.reorder`."""
        batch_size, beam_size = self._state.shape[:2]
        if len(parents) < batch_size:
            input_indices = parents[:, 0] // beam_size
            self._memory = [array[input_indices] for array in self._memory]
        self._state = self._state.reshape(batch_size * beam_size, -1)[parents]
        self._coverage = self._coverage.reshape(batch_size * beam_size, -1)[parents]
