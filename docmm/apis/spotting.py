"""The inferencer for text spotting on pages and photographs."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, override

import numpy as np

from docmm.deploy.loading import load_backend
from docmm.exporters.words import WORD_EXPORTERS, Lines
from docmm.imaging.normalize import estimate_image_skew
from docmm.io.pages import Page
from docmm.processing.spotting.predictor import spot_pages
from docmm.structures.reading_order import group_words_into_lines
from docmm.visualization.draw import draw_words

from .base import Inferencer


class SpotInferencer(Inferencer[Lines]):
    """Detects and recognizes words.

    The content of a page is its lines in reading order, each a list of words in page pixels.

    Args:
        model: ``spotter``, or the path of exported weights.
        device: The inference device. None selects one automatically.
    """

    exporters = WORD_EXPORTERS

    def __init__(self, model: str | Path = 'spotter', device: str | None = None) -> None:
        super().__init__(model)
        self.model = load_backend(model, 'spotting', device)
        self.batch_size = self.model.ops.batch_size_multiplier

    @override
    def predict_batch(self, pages: Sequence[Page], warnings: Sequence[list[str]]) -> list[Lines]:
        images = [page.image for page in pages]
        page_words = spot_pages(self.model, images, warnings)
        return [
            group_words_into_lines(words, estimate_image_skew(image))
            for words, image in zip(page_words, images, strict=True)
        ]

    @override
    def serialize_prediction(self, content: Lines) -> dict[str, Any]:
        words = [
            {
                'polygon': [round(value, 1) for value in word.polygon],
                'text': word.text,
                'score': round(word.score, 4),
                'line': line_index,
            }
            for line_index, line in enumerate(content)
            for word in line
        ]
        return {'words': words}

    @override
    def draw(self, image: np.ndarray, content: Lines) -> np.ndarray:
        return draw_words(image, chain.from_iterable(content))
