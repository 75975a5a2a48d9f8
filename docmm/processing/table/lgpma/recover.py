"""LGPMA's structure recovery: a complete grid from the boxes of the non-blank cells."""

import numpy as np

from docmm.imaging.runs import find_runs
from docmm.processing.table.bands import shrink_bands
from docmm.processing.table.grid import finalize_table, merge_slots
from docmm.structures import Cell, Table
from docmm.structures.table import check_grid_size


def suppress_overlaps(boxes: np.ndarray, scores: np.ndarray, threshold: float) -> np.ndarray:
    """Apply non-maximum suppression by intersection over the smaller area.

    Args:
        boxes: ``(x1, y1, x2, y2)``, shape ``(n, 4)``. Empty and non-finite boxes are dropped.
        scores: Shape ``(n,)``.
        threshold: The overlap at which the lower-scoring box is dropped.

    Returns:
        The indices of the remaining boxes, in descending order of score.
    """
    areas = (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(1)
    order = np.argsort(-scores, kind='stable')
    order = order[(areas[order] > 0) & np.isfinite(areas[order])]
    keep_indices = []
    while len(order):
        index = int(order[0])
        keep_indices.append(index)
        order = order[1:]
        top_left = np.maximum(boxes[order, :2], boxes[index, :2])
        bottom_right = np.minimum(boxes[order, 2:], boxes[index, 2:])
        intersections = (bottom_right - top_left).clip(0).prod(1)
        order = order[intersections < threshold * np.minimum(areas[order], areas[index])]
    return np.array(keep_indices, int)


def _find_clique_ranges(
    cliques: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the first and the last clique in each interval."""
    return np.searchsorted(cliques, starts), np.searchsorted(cliques, ends, side='right') - 1


def match_bands(extents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group boxes into rows or columns.

    Two boxes are adjacent if their overlap contains the center of any box, and each maximal clique
    of that graph is a band. It is an interval graph, so one sweep over the centers finds them.

    Args:
        extents: The ``(start, end)`` of each box along the axis in pixels, shape ``(n, 2)``.

    Returns:
        The bands, and the indices of each box's first and last band, shape ``(n, 2)``.
    """
    centers = np.sort(extents.mean(1))
    inner_extents = shrink_bands(extents, 0, 1)
    starts = np.searchsorted(centers, inner_extents[:, 0])
    ends = np.searchsorted(centers, inner_extents[:, 1], side='right') - 1
    # A clique, identified by the index of a center, is maximal at the first end after a start.
    cliques = np.unique(ends)
    start_counts = np.searchsorted(np.sort(starts), cliques, side='right')
    cliques = cliques[np.diff(start_counts, prepend=0) > 0]

    # A clique without a single-span box comes from two boxes that extend into the gap between
    # their bands. It is dropped, unless that would leave a box with no band.
    first_indices, last_indices = _find_clique_ranges(cliques, starts, ends)
    keep = np.isin(np.arange(len(cliques)), first_indices[first_indices == last_indices])
    is_spanning = first_indices < last_indices
    for first, last in zip(first_indices[is_spanning], last_indices[is_spanning], strict=True):
        keep[first] |= not keep[first : last + 1].any()
    cliques = cliques[keep]
    first_indices, last_indices = _find_clique_ranges(cliques, starts, ends)

    bands = np.repeat(centers[cliques, None], 2, 1)
    for index in np.unique(first_indices[first_indices == last_indices]):
        bands[index] = np.median(extents[(first_indices == index) & (last_indices == index)], 0)
    return bands, np.stack([first_indices, last_indices], 1)


def _compute_row_profile(mask: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Average each mask row over the centers of ``columns``, which are in mask pixels."""
    return mask[:, columns.mean(1).clip(0, mask.shape[1] - 1).astype(int)].mean(1)


def add_blank_bands(
    bands: np.ndarray, spans: np.ndarray, profile: np.ndarray, stride: float
) -> tuple[np.ndarray, np.ndarray]:
    """Insert the rows or columns that are in the global mask but have no box.

    Args:
        bands: In input pixels.
        spans: The indices of each box's first and last band, shape ``(n, 2)``.
        profile: The cell probability at each mask pixel along the axis.
        stride: Input pixels per mask pixel.

    Returns:
        The new bands, and ``spans`` as indices into them.
    """
    candidates = find_runs(profile > 0.5) * stride
    insert_indices = np.searchsorted(bands.mean(1), candidates.mean(1))
    gap_starts = np.r_[-np.inf, bands[:, 1]][insert_indices]
    gap_ends = np.r_[bands[:, 0], np.inf][insert_indices]
    is_in_gap = (candidates[:, 0] >= gap_starts) & (candidates[:, 1] <= gap_ends)
    insert_indices = insert_indices[is_in_gap]
    new_bands = np.insert(bands, insert_indices, candidates[is_in_gap], 0)
    return new_bands, spans + np.searchsorted(insert_indices, spans, side='right')


def _assign_slots(
    row_spans: np.ndarray, column_spans: np.ndarray, is_free: np.ndarray
) -> dict[int, Cell]:
    """Map box indices to cells and update ``is_free``. An earlier box wins a contested slot."""
    cells = {}
    spans = np.hstack([row_spans, column_spans]).tolist()
    for index, (top, bottom, left, right) in enumerate(spans):
        window = is_free[top : bottom + 1, left : right + 1]
        if window.all():
            cell = Cell(top, left, *window.shape)
        elif window.any():
            merge_scores = np.ones(window.shape)
            rectangles = merge_slots(merge_scores[:, 1:], merge_scores[1:], window)
            cell = max(rectangles, key=lambda rectangle: rectangle.rowspan * rectangle.colspan)
            cell.row += top
            cell.column += left
        else:
            continue
        is_free[cell.slots] = False
        cells[index] = cell
    return cells


def _compute_merge_scores(mask: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the mask's mean minus 0.5 in each column gap of each row. Bands are in mask pixels."""
    height, width = mask.shape
    integral = np.pad(mask.cumsum(0, float).cumsum(1), ((1, 0), (1, 0)))
    top = rows[:, :1].round().astype(int).clip(0, height - 1)
    bottom = rows[:, 1:].round().astype(int).clip(top + 1, height)
    midpoints = (columns[:-1, 1] + columns[1:, 0]) / 2
    left = np.minimum(columns[:-1, 1], midpoints - 0.5).round().astype(int).clip(0, width - 1)
    right = columns[1:, 0].round().astype(int).clip(left + 1, width)
    sums = (
        integral[bottom, right]
        - integral[top, right]
        - integral[bottom, left]
        + integral[top, left]
    )
    return sums / ((bottom - top) * (right - left)) - 0.5


def recover_table(
    boxes: np.ndarray,
    scores: np.ndarray,
    is_header: np.ndarray,
    cell_mask: np.ndarray | None = None,
    stride: tuple[float, float] = (1, 1),
    overlap_threshold: float = 0.3,
    search_blanks: bool = True,
    merge_blanks: bool = True,
) -> Table:
    """Build a table from detected cells.

    Args:
        boxes: Aligned boxes as ``(x1, y1, x2, y2)`` in input pixels, shape ``(n, 4)``.
        scores: Shape ``(n,)``.
        is_header: Whether each box is a header cell, shape ``(n,)``.
        cell_mask: The global head's cell probability map. If None, each blank slot is one cell.
        stride: Input pixels per mask pixel, as ``(x, y)``.
        overlap_threshold: See :func:`suppress_overlaps`.
        search_blanks: Whether to add the blank rows and columns of ``cell_mask``.
        merge_blanks: Whether to merge adjacent blank slots that ``cell_mask`` connects.

    Returns:
        A table in input pixels. Its cells tile a rectangular grid for any ``boxes``.
    """
    keep_indices = suppress_overlaps(boxes, scores, overlap_threshold)
    if not len(keep_indices):
        return Table(score=0.0)
    boxes = boxes[keep_indices]
    stride_x, stride_y = stride
    rows, row_spans = match_bands(boxes[:, 1::2])
    columns, column_spans = match_bands(boxes[:, 0::2])
    if cell_mask is not None and search_blanks:
        row_profile = _compute_row_profile(cell_mask, columns / stride_x)
        column_profile = _compute_row_profile(cell_mask.T, rows / stride_y)
        rows, row_spans = add_blank_bands(rows, row_spans, row_profile, stride_y)
        columns, column_spans = add_blank_bands(columns, column_spans, column_profile, stride_x)
    check_grid_size(len(rows), len(columns))

    is_free = np.ones((len(rows), len(columns)), bool)
    detected_cells = _assign_slots(row_spans, column_spans, is_free)
    header_votes = np.zeros(len(rows))
    for index, cell in detected_cells.items():
        header_votes[cell.slots[0]] += 1 if is_header[keep_indices[index]] else -1
    # The header is the prefix of rows that maximizes header cells minus body cells.
    header_row_count = int(np.r_[0, header_votes.cumsum()].argmax())

    if cell_mask is not None and merge_blanks:
        right_scores = _compute_merge_scores(cell_mask, rows / stride_y, columns / stride_x)
        down_scores = _compute_merge_scores(cell_mask.T, columns / stride_x, rows / stride_y).T
        down_scores[header_row_count - 1 : header_row_count] = -1
    else:
        right_scores = -np.ones(is_free[:, 1:].shape)
        down_scores = -np.ones(is_free[1:].shape)
    cells = [*detected_cells.values(), *merge_slots(right_scores, down_scores, is_free)]
    return finalize_table(cells, rows, columns, header_row_count, scores[keep_indices].mean())
