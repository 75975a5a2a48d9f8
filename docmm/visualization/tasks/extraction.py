"""Visualization for information extraction."""

from typing import Any, override

import numpy as np

from docmm.structures.labels import FieldsLabel
from docmm.structures.word import compute_enclosing_box
from docmm.visualization.draw import BLANK_COLOR, draw_boxes, draw_fields

from .base import Label, TaskVisualizer

_CAPTION_HEIGHT = 30  # pixels


class ExtractionVisualizer(TaskVisualizer):
    """Draws the fields, or else the questions. Items without a box are listed from the top."""

    @override
    def draw_label(self, image: np.ndarray, label: Label) -> np.ndarray:
        fields_label = FieldsLabel.from_dict(label)
        items = [
            (f'{key}: {value}', fields_label.boxes.get(key, []))
            for key, value in (fields_label.fields or {}).items()
        ]
        if not items:
            items = [
                (f'{question.text} {question.answers}', question.boxes)
                for question in fields_label.questions
            ]
        regions = []
        for index, (caption, boxes) in enumerate(items):
            default_box = (0, _CAPTION_HEIGHT * index, 0, _CAPTION_HEIGHT * (index + 1))
            regions.append((caption, compute_enclosing_box(boxes) or default_box))
        line_boxes = [line.bbox for line in fields_label.lines]
        return draw_fields(draw_boxes(image, line_boxes, BLANK_COLOR), regions)

    @override
    def draw_prediction(self, image: np.ndarray, output: Any) -> np.ndarray:
        return draw_fields(image, output.pred_extraction.list_regions())
