"""Bands: the ``(start, end)`` extents of a table's rows or columns, of shape ``(count, 2)``."""

import numpy as np

from docmm.structures import Cell, Table

_ROW_AXIS = 0
_COLUMN_AXIS = 1


def _compute_axis_bands(table: Table, axis: int) -> np.ndarray:
    band_count = table.shape[axis]
    cell_extents = [
        (cell.slots[axis].start, cell.slots[axis].stop - 1, *cell.bbox[1 - axis :: 2])
        for cell in table.cells
        if cell.bbox
    ]
    if not cell_extents:
        return np.zeros((band_count, 2))
    first_indices, last_indices, text_starts, text_ends = np.array(cell_extents).T
    first_indices = first_indices.astype(int)
    last_indices = last_indices.astype(int)
    starts = np.full(band_count, np.inf)
    ends = np.full(band_count, -np.inf)
    np.minimum.at(starts, first_indices, text_starts)
    np.maximum.at(ends, last_indices, text_ends)

    # A band that contains no single-span text takes the central half of its part of the gap. The
    # paper leaves a margin of one pixel on each side, which a coarse feature map cannot resolve.
    text_indices = np.unique(first_indices[first_indices == last_indices])
    median_length = np.median(ends[text_indices] - starts[text_indices]) if len(text_indices) else 0
    for previous_index, next_index in zip(
        [-1, *text_indices], [*text_indices, band_count], strict=True
    ):
        blank_count = next_index - previous_index - 1
        if not blank_count:
            continue
        gap_start = ends[previous_index] if previous_index >= 0 else text_starts.min()
        gap_end = starts[next_index] if next_index < band_count else text_ends.max()
        if previous_index < 0:
            gap_start = min(gap_start, gap_end - 2 * median_length * blank_count)
        if next_index == band_count:
            gap_end = max(gap_end, gap_start + 2 * median_length * blank_count)
        edges = np.linspace(gap_start, gap_end, blank_count + 1)
        inset = (gap_end - gap_start) / blank_count / 4
        starts[previous_index + 1 : next_index] = edges[:-1] + inset
        ends[previous_index + 1 : next_index] = edges[1:] - inset

    # The boxes of tightly spaced lines overlap; their bands are clipped at the midpoint.
    midpoints = (ends[:-1] + starts[1:]) / 2
    ends[:-1] = np.minimum(ends[:-1], midpoints)
    starts[1:] = np.maximum(starts[1:], midpoints)
    return np.maximum.accumulate(np.stack([starts, ends], 1).ravel()).reshape(-1, 2)


def compute_label_bands(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Compute the bands of a label.

    A band extends from the first text box that starts in it to the last one that ends in it.

    Args:
        table: A label, whose cell boxes enclose their text.

    Returns:
        The row bands and the column bands in the table's pixels, each sorted and disjoint.
    """
    return _compute_axis_bands(table, _ROW_AXIS), _compute_axis_bands(table, _COLUMN_AXIS)


def compute_cell_boxes(cells: list[Cell], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Compute the box of each cell, from its first row and column to its last.

    Args:
        cells: The cells, of which only the indices and spans are used.
        rows: The row bands.
        columns: The column bands.

    Returns:
        ``(x1, y1, x2, y2)`` in the units of the bands, shape ``(len(cells), 4)``.
    """
    index_ranges = [
        (cell.row, cell.row + cell.rowspan - 1, cell.column, cell.column + cell.colspan - 1)
        for cell in cells
    ]
    top, bottom, left, right = np.array(index_ranges, int).reshape(-1, 4).T
    return np.stack([columns[left, 0], rows[top, 0], columns[right, 1], rows[bottom, 1]], 1)


def shrink_bands(bands: np.ndarray, inset_ratio: float, min_inset: float) -> np.ndarray:
    """Move both ends of each band inward, by at most 0.3 of its length.

    Args:
        bands: Shape ``(count, 2)``.
        inset_ratio: The inset as a fraction of the band's length.
        min_inset: The minimum inset, in the units of ``bands``.

    Returns:
        New bands of the same shape.
    """
    lengths = bands[:, 1] - bands[:, 0]
    insets = np.minimum(np.maximum(inset_ratio * lengths, min_inset), 0.3 * lengths)
    return bands + insets[:, None] * (1, -1)


def close_band_gaps(bands: np.ndarray, margin: float) -> np.ndarray:
    """Extend adjacent bands to the midpoint of the gap between them.

    Args:
        bands: Sorted, shape ``(count, 2)``.
        margin: Added before the first band and after the last.

    Returns:
        Contiguous bands of the same shape.
    """
    midpoints = (bands[:-1, 1] + bands[1:, 0]) / 2
    edges = np.concatenate([[bands[0, 0] - margin], midpoints, [bands[-1, 1] + margin]])
    edges = np.maximum.accumulate(edges)
    return np.stack([edges[:-1], edges[1:]], 1)
