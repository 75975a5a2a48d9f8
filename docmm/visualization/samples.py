"""Visualization of a stored sample: its label and training targets, or a prediction."""

from typing import Any

import numpy as np

from docmm.errors import LabelError
from docmm.io.pages import read_image
from docmm.structures.labels import Sample

from .draw import add_captions, draw_panels
from .tasks.base import Label, TaskVisualizer
from .tasks.enhance import EnhanceVisualizer
from .tasks.extraction import ExtractionVisualizer
from .tasks.formula import FormulaVisualizer
from .tasks.spotting import SpottingVisualizer
from .tasks.table import TableVisualizer
from .tasks.table_detection import TableDetectionVisualizer

# By a key that only the labels of that task have.
_VISUALIZERS: dict[str, TaskVisualizer] = {
    'latex': FormulaVisualizer(),
    'questions': ExtractionVisualizer(),
    'partial': SpottingVisualizer(),
    'target': EnhanceVisualizer(),
    'tables': TableDetectionVisualizer(),
    'table': TableVisualizer(),
}


def _get_visualizer(label: Label) -> TaskVisualizer:
    for key, visualizer in _VISUALIZERS.items():
        if key in label:
            return visualizer
    raise LabelError(f'label must have one of the keys {list(_VISUALIZERS)}, got {list(label)}')


def draw_sample(sample: Sample) -> np.ndarray:
    """Draw a sample's label, and the training targets if its task visualizes them.

    Args:
        sample: A record of a store.

    Returns:
        An RGB image.
    """
    return _get_visualizer(sample.label).draw_sample(read_image(sample.image), sample.label)


def draw_result(
    sample: Sample, output: Any, show_label: bool = True, show_prediction: bool = True
) -> np.ndarray:
    """Draw a sample's label beside a prediction.

    Args:
        sample: A record of a store.
        output: The data sample that a model returned for it.
        show_label: Whether to draw the label.
        show_prediction: Whether to draw the prediction.

    Returns:
        An RGB image.
    """
    image = read_image(sample.image)
    if 'pred_text' in output:  # mmocr's data sample for text recognition, which formulas also use
        captions = []
        if show_label:
            captions.append(f'label: {output.gt_text.item}')
        if show_prediction:
            captions.append(f'prediction: {output.pred_text.item}')
        return add_captions(image, captions)
    visualizer = _get_visualizer(sample.label)
    panels = {}
    if show_label:
        panels['label'] = visualizer.draw_label(image, sample.label)
    if show_prediction:
        panels['prediction'] = visualizer.draw_prediction(image, output)
    return draw_panels(panels.items() or [('image', image)])
