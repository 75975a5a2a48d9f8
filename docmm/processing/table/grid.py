"""Construction of a table from bands and merge scores. A slot is one position of the grid."""

import numpy as np

from docmm.structures import Cell, Table
from docmm.structures.word import to_box

from .bands import close_band_gaps, compute_cell_boxes


def merge_slots(
    right_scores: np.ndarray, down_scores: np.ndarray, is_free: np.ndarray
) -> list[Cell]:
    """Partition the free slots into rectangular cells.

    A cell grows by a full column or row of free slots when the mean score along that side is
    positive, so a single outlier cannot produce an L shape.

    Args:
        right_scores: For merging each slot with the next column, shape ``(rows, columns - 1)``.
        down_scores: For merging each slot with the next row, shape ``(rows - 1, columns)``.
        is_free: The slots to cover, shape ``(rows, columns)``.

    Returns:
        Cells without boxes, in row-major order.
    """
    is_free = is_free.copy()
    right_scores = np.pad(right_scores, ((0, 0), (0, 1)), constant_values=-np.inf)
    down_scores = np.pad(down_scores, ((0, 1), (0, 0)), constant_values=-np.inf)
    is_unmerged = (np.maximum(right_scores, down_scores) <= 0).tolist()
    cells = []
    for row, column in np.argwhere(is_free).tolist():
        if not is_free[row, column]:
            continue
        cell = Cell(row, column)
        while not is_unmerged[row][column]:
            rows, columns = cell.slots
            right_score = right_scores[rows, columns.stop - 1].mean()
            down_score = down_scores[rows.stop - 1, columns].mean()
            if not (right_score > 0 and is_free[rows, columns.stop].all()):
                right_score = 0
            if not (down_score > 0 and is_free[rows.stop, columns].all()):
                down_score = 0
            if not (right_score or down_score):
                is_free[cell.slots] = False
                break
            if right_score >= down_score:
                cell.colspan += 1
            else:
                cell.rowspan += 1
        cells.append(cell)
    return cells


def finalize_table(
    cells: list[Cell], rows: np.ndarray, columns: np.ndarray, header_row_count: int, score: float
) -> Table:
    """Set the boxes and header flags of cells, and build their table.

    Args:
        cells: Cells that tile the grid. They are modified in place.
        rows: The row bands, in pixels.
        columns: The column bands, in pixels.
        header_row_count: The number of header rows. It is increased until no cell crosses the
            header's lower boundary.
        score: The table's confidence.

    Returns:
        A table whose cell boxes tile its region.
    """
    margin = float(np.median(rows[:, 1] - rows[:, 0]).clip(max=12)) / 3
    rows = close_band_gaps(rows, margin)
    columns = close_band_gaps(columns, margin)
    cells = sorted(cells, key=lambda cell: (cell.row, cell.column))
    for cell, box in zip(cells, compute_cell_boxes(cells, rows, columns).tolist(), strict=True):
        cell.bbox = to_box(box)
        cell.header = cell.row < header_row_count
        if cell.header:
            header_row_count = max(header_row_count, cell.row + cell.rowspan)
    bbox = to_box((columns[0, 0], rows[0, 0], columns[-1, 1], rows[-1, 1]))
    return Table(cells, bbox, float(score)).remove_empty_bands()
