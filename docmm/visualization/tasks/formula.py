"""Visualization for formula recognition."""

from typing import Any, override

import numpy as np

from docmm.visualization.draw import add_captions

from .base import Label, TaskVisualizer


class FormulaVisualizer(TaskVisualizer):
    """Writes the LaTeX source below the image."""

    @override
    def draw_label(self, image: np.ndarray, label: Label) -> np.ndarray:
        return add_captions(image, [label['latex']])

    @override
    def draw_prediction(self, image: np.ndarray, output: Any) -> np.ndarray:
        return add_captions(image, [output.pred_text.item])
