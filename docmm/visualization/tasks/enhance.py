"""Visualization for document enhancement."""

from typing import Any, override

import numpy as np

from docmm.io.pages import read_image
from docmm.visualization.draw import draw_panels

from .base import Label, TaskVisualizer


class EnhanceVisualizer(TaskVisualizer):
    """Shows the target image. A clean page is its own target."""

    @override
    def draw_label(self, image: np.ndarray, label: Label) -> np.ndarray:
        return read_image(label['target']) if label['target'] else image

    @override
    def draw_prediction(self, image: np.ndarray, output: Any) -> np.ndarray:
        return np.broadcast_to(np.atleast_3d(output.pred_img), image.shape)

    @override
    def draw_sample(self, image: np.ndarray, label: Label) -> np.ndarray:
        if not label['target']:
            return image
        return draw_panels([('image', image), ('target', self.draw_label(image, label))])
