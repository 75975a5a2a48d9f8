"""The adapter for docmm's text spotter."""

import itertools
from collections.abc import Sequence

import numpy as np

from docmm.deploy.loading import load_backend
from docmm.imaging import affine
from docmm.processing.spotting.predictor import spot_single_scale, suppress_duplicate_words
from docmm.structures import Word

_LINE_HEIGHT = 18  # In pixels of the canvas.
_ROW_HEIGHT = 32  # A line and its vertical padding.
_MAX_CANVAS_ROWS = 60


class SpotterRecognizer:
    """A ``TextRecognizer`` that stacks lines vertically on canvases, and spots each canvas.

    Args:
        model: ``spotter``, or the path of exported weights.
        device: The inference device. None selects one automatically.
    """

    def __init__(self, model: str = 'spotter', device: str | None = None) -> None:
        self.model = load_backend(model, 'spotting', device)

    def _spot_lines(self, lines: list[np.ndarray]) -> list[list[Word]]:
        """Return the words of each line from left to right, using one canvas."""
        width = max(line.shape[1] for line in lines) + _ROW_HEIGHT
        padding = (_ROW_HEIGHT - _LINE_HEIGHT) // 2
        shape = (len(lines), _ROW_HEIGHT, width, self.model.settings['channels'])
        rows = np.full(shape, 255, np.uint8)
        for row, line in zip(rows, lines, strict=True):
            columns = slice(padding, padding + line.shape[1])
            row[padding : padding + _LINE_HEIGHT, columns] = line[..., None]
        words = suppress_duplicate_words(spot_single_scale(self.model, np.concatenate(rows)))
        line_words: list[list[Word]] = [[] for _ in lines]
        for word in sorted(words, key=lambda word: word.bbox[0]):
            center_y = sum(word.bbox[1::2]) / 2
            line_words[np.clip(int(center_y / _ROW_HEIGHT), 0, len(lines) - 1)].append(word)
        return line_words

    def __call__(self, lines: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        resized_lines = []
        for line in lines:
            scale = _LINE_HEIGHT / len(line)
            resized_lines.append(affine.resize_image(line, scale, scale)[0])
        order = sorted(range(len(lines)), key=lambda index: resized_lines[index].shape[1])
        results = [('', 0.0)] * len(lines)
        for indices in itertools.batched(order, _MAX_CANVAS_ROWS):
            line_words = self._spot_lines([resized_lines[index] for index in indices])
            for index, words in zip(indices, line_words, strict=True):
                score = min((word.score for word in words), default=0.0)
                results[index] = (' '.join(word.text for word in words), score)
        return results
