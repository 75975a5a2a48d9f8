"""Text recognition in boxes of fused feature maps, on any inference backend."""

from math import prod

import numpy as np

from docmm.runtime.attention_decoder import AttentionBeamDecoder, EncoderOutput
from docmm.runtime.backend import Array, InferenceBackend
from docmm.runtime.beam_search import Hypothesis, run_beam_search

from .geometry import plan_crops

_MAX_BATCH_CELLS = 4_000  # Feature cells in one decoding batch on a CPU, including padding.

type BoxHypotheses = dict[int, Hypothesis]
"""The best hypothesis of each box, by box index."""


class BoxRecognizer:
    """Decodes the text in boxes greedily, batching the boxes of several feature maps.

    Args:
        model: A backend with the functions ``encode`` and ``step``.
    """

    def __init__(self, model: InferenceBackend) -> None:
        self.model = model
        self.settings = model.settings
        self._pending_outputs: list[EncoderOutput] = []
        # For each pending box, the dictionary and the key that receive its hypothesis.
        self._destinations: list[tuple[BoxHypotheses, int]] = []

    def add_boxes(self, fused: Array, boxes: np.ndarray, masks: np.ndarray) -> BoxHypotheses:
        """Encode the boxes of one image, and queue them for decoding.

        Args:
            fused: The fused feature map, shape ``(1, H, W, channels)``.
            boxes: ``(x1, y1, x2, y2)`` in pixels of the network input, shape ``(n, 4)``.
            masks: Mask probabilities over each box, shape ``(n, size, size)``.

        Returns:
            A dictionary that is complete only after :meth:`decode_pending`.
        """
        encode = self.model.get_function('encode')
        max_cells = _MAX_BATCH_CELLS * self.model.ops.batch_size_multiplier
        hypotheses: BoxHypotheses = {}
        for indices, grid in plan_crops(boxes, *self.settings['crop']):
            encoded = EncoderOutput(*encode(fused, masks[indices], *grid))
            outputs = [*self._pending_outputs, encoded]
            cells_per_box = max(prod(output.keys.shape[1:3]) for output in outputs)
            if cells_per_box * (len(self._destinations) + len(indices)) > max_cells:
                self.decode_pending()
            self._pending_outputs.append(encoded)
            self._destinations += [(hypotheses, index) for index in indices.tolist()]
        return hypotheses

    def decode_pending(self) -> None:
        """Decode the queued boxes into the dictionaries that :meth:`add_boxes` returned."""
        if not self._pending_outputs:
            return
        decoder = AttentionBeamDecoder(self.model, 1, self._pending_outputs)
        results = run_beam_search(decoder, len(self._destinations), 1, self.settings['max_length'])
        for (hypotheses, index), (best,) in zip(self._destinations, results, strict=True):
            hypotheses[index] = best
        self._pending_outputs = []
        self._destinations = []

    def decode_text(self, hypothesis: Hypothesis) -> str:
        """Convert token indices to text.

        Args:
            hypothesis: A result of decoding.

        Returns:
            The text, with U+FFFD for each out-of-vocabulary character.
        """
        vocabulary = self.settings['vocabulary']
        return ''.join(vocabulary[token] for token in hypothesis.tokens).replace('<unk>', '\ufffd')
