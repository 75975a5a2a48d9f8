"""Visualization for table detection."""

from typing import Any, override

import numpy as np

from docmm.imaging import affine
from docmm.visualization.draw import BODY_COLOR, MERGED_COLOR, draw_boxes

from .base import Label, TaskVisualizer


class TableDetectionVisualizer(TaskVisualizer):
    """Draws table boxes in blue, and the rotated tables of a label in purple."""

    @override
    def draw_label(self, image: np.ndarray, label: Label) -> np.ndarray:
        for is_rotated, color in ((False, BODY_COLOR), (True, MERGED_COLOR)):
            boxes = [table['bbox'] for table in label['tables'] if table['rotated'] == is_rotated]
            image = draw_boxes(image, boxes, color)
        return image

    @override
    def draw_prediction(self, image: np.ndarray, output: Any) -> np.ndarray:
        input_boxes = output.pred_instances.bboxes.tolist()
        boxes = affine.map_boxes(input_boxes, affine.invert_matrix(output.matrix))
        return draw_boxes(image, boxes, BODY_COLOR)
