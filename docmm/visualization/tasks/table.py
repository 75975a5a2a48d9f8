"""Visualization for table structure recognition."""

from typing import Any, override

import numpy as np

from docmm.processing.table.bands import compute_cell_boxes, compute_label_bands
from docmm.structures import Table
from docmm.visualization.draw import draw_panels, draw_table

from . import lgpma
from .base import Label, TaskVisualizer

# Optional for a model: a function from an image and its label to titled images of the targets.
_TARGET_PANEL_FUNCTIONS = (lgpma.draw_target_panels,)


class TableVisualizer(TaskVisualizer):
    """Draws cell boxes. Those of a label are aligned to their rows and columns."""

    @override
    def draw_label(self, image: np.ndarray, label: Label) -> np.ndarray:
        table = Table.from_dict(label['table'])
        aligned_boxes = compute_cell_boxes(table.cells, *compute_label_bands(table))
        return draw_table(image, table.replace_boxes(aligned_boxes))

    @override
    def draw_prediction(self, image: np.ndarray, output: Any) -> np.ndarray:
        return draw_table(image, output.pred_table)

    @override
    def draw_sample(self, image: np.ndarray, label: Label) -> np.ndarray:
        table = Table.from_dict(label['table'])
        panels = {
            'text boxes': draw_table(image, table),
            'aligned boxes': self.draw_label(image, label),
        }
        for draw_target_panels in _TARGET_PANEL_FUNCTIONS:
            panels |= draw_target_panels(image, table)
        return draw_panels(panels.items())
