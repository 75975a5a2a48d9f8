"""Visualization for text spotting."""

from typing import Any, override

import numpy as np

from docmm.structures.labels import WordsLabel
from docmm.visualization.draw import draw_words

from .base import Label, TaskVisualizer


class SpottingVisualizer(TaskVisualizer):
    """Draws the polygon and the text of each word."""

    @override
    def draw_label(self, image: np.ndarray, label: Label) -> np.ndarray:
        return draw_words(image, WordsLabel.from_dict(label).words)

    @override
    def draw_prediction(self, image: np.ndarray, output: Any) -> np.ndarray:
        return draw_words(image, output.pred_words)
