"""Visualization of LGPMA's training targets."""

import numpy as np

from docmm.processing.table.lgpma.targets import build_cell_targets, build_global_targets
from docmm.structures import Table
from docmm.visualization.draw import BLANK_COLOR, draw_boxes, draw_map


def draw_target_panels(image: np.ndarray, table: Table) -> dict[str, np.ndarray]:
    """Draw the blank cells and the targets of the global head.

    Args:
        image: RGB, uint8.
        table: The label, in pixels of ``image``.

    Returns:
        Images with the size of ``image``, by title.
    """
    cells = build_cell_targets(table)
    cell_mask, horizontal, vertical, _ = build_global_targets(cells, image.shape[:2], (1, 1))
    return {
        'blank cells': draw_boxes(image, cells.blank_boxes, BLANK_COLOR),
        'cell mask': draw_map(image, cell_mask),
        'horizontal pyramid': draw_map(image, horizontal),
        'vertical pyramid': draw_map(image, vertical),
    }
