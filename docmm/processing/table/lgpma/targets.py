"""LGPMA's training targets, computed from box coordinates at the resolution of each head."""

from dataclasses import dataclass

import numpy as np

from docmm.processing.table.bands import compute_cell_boxes, compute_label_bands, shrink_bands
from docmm.structures import Table

HEADER_LABEL = 0
BODY_LABEL = 1


@dataclass
class CellTargets:
    """The targets of one table. Boxes are ``(x1, y1, x2, y2)`` in its pixels, shape ``(n, 4)``.

    Attributes:
        aligned_boxes: The box of each non-blank cell, aligned to its rows and columns.
        text_boxes: The box of each non-blank cell's text.
        labels: ``HEADER_LABEL`` or ``BODY_LABEL`` for each non-blank cell.
        is_rare: Whether each is a header or merged cell. These are few and cause most errors.
        blank_boxes: The aligned boxes of the blank cells.
    """

    aligned_boxes: np.ndarray
    text_boxes: np.ndarray
    labels: np.ndarray
    is_rare: np.ndarray
    blank_boxes: np.ndarray


def build_cell_targets(table: Table) -> CellTargets:
    """Compute the aligned boxes of a label.

    Args:
        table: A label, whose cell boxes enclose their text.

    Returns:
        The targets of the cells that are at least one pixel wide and high.
    """
    cells = table.cells
    aligned_boxes = compute_cell_boxes(cells, *compute_label_bands(table))
    is_valid = (aligned_boxes[:, 2:] - aligned_boxes[:, :2] >= 1).all(1)
    has_text = np.array([cell.bbox is not None for cell in cells], bool)
    text_boxes = np.array([cell.bbox or (0, 0, 0, 0) for cell in cells]).reshape(-1, 4)
    text_boxes = text_boxes.clip(aligned_boxes[:, [0, 1, 0, 1]], aligned_boxes[:, [2, 3, 2, 3]])
    labels = np.array([HEADER_LABEL if cell.header else BODY_LABEL for cell in cells], np.int64)
    is_rare = np.array([cell.header or cell.rowspan * cell.colspan > 1 for cell in cells], bool)
    keep = is_valid & has_text
    return CellTargets(
        aligned_boxes=aligned_boxes[keep],
        text_boxes=text_boxes[keep],
        labels=labels[keep],
        is_rare=is_rare[keep],
        blank_boxes=aligned_boxes[is_valid & ~has_text],
    )


def compute_pyramid(
    points: np.ndarray, start: np.ndarray, peak: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Evaluate a triangular function. The arguments are broadcast together.

    Args:
        points: The coordinates at which to evaluate it.
        start: The coordinate at and below which it is 0.
        peak: The coordinate at which it is 1.
        end: The coordinate at and above which it is 0.

    Returns:
        Values in ``[0, 1]``.
    """
    rising = (points - start) / np.maximum(peak - start, 1e-3)
    falling = (end - points) / np.maximum(end - peak, 1e-3)
    return np.minimum(rising, falling).clip(0, 1)


def compute_bin_centers(
    boxes: np.ndarray, grid_shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the bin centers of a regular grid over each box.

    Args:
        boxes: ``(x1, y1, x2, y2)``, shape ``(n, 4)``.
        grid_shape: ``(height, width)`` in bins.

    Returns:
        The x coordinates, shape ``(n, width)``, and the y coordinates, shape ``(n, height)``.
    """
    height, width = grid_shape
    x1, y1, x2, y2 = boxes.T[..., None]
    xs = x1 + (x2 - x1) * (np.arange(width) + 0.5) / width
    ys = y1 + (y2 - y1) * (np.arange(height) + 0.5) / height
    return xs, ys


def build_local_targets(
    rois: np.ndarray, aligned_boxes: np.ndarray, text_boxes: np.ndarray, map_shape: tuple[int, ...]
) -> np.ndarray:
    """Build the targets of the local head.

    The text mask is the fraction of each bin that the text covers, so that short text in a wide
    cell does not vanish.

    Args:
        rois: ``(x1, y1, x2, y2)`` in input pixels, shape ``(n, 4)``.
        aligned_boxes: The aligned box of each RoI's cell, shape ``(n, 4)``.
        text_boxes: The text box of each RoI's cell, shape ``(n, 4)``.
        map_shape: The head's output ``(height, width)``.

    Returns:
        The text mask and the horizontal and vertical pyramids, shape ``(n, 3, height, width)``.
    """
    coverages = []
    profiles = []
    for axis, points in enumerate(compute_bin_centers(rois, map_shape)):
        text_start = text_boxes[:, [axis]]
        text_end = text_boxes[:, [axis + 2]]
        bin_size = np.maximum(rois[:, [axis + 2]] - rois[:, [axis]], 1e-3) / points.shape[1]
        overlap_start = np.maximum(points - bin_size / 2, text_start)
        overlap_end = np.minimum(points + bin_size / 2, text_end)
        coverages.append((overlap_end - overlap_start).clip(0) / bin_size)
        peak = (text_start + text_end) / 2
        profiles.append(
            compute_pyramid(points, aligned_boxes[:, [axis]], peak, aligned_boxes[:, [axis + 2]])
        )
    horizontal = profiles[0][:, None, :]
    vertical = profiles[1][:, :, None]
    text_mask = coverages[0][:, None, :] * coverages[1][:, :, None]
    maps = [text_mask, horizontal * (vertical > 0), vertical * (horizontal > 0)]
    return np.stack(maps, 1).astype(np.float32)


def build_global_targets(
    cells: CellTargets, map_shape: tuple[int, ...], stride: tuple[float, float]
) -> np.ndarray:
    """Build the targets of the global head.

    Boxes shrink by a tenth of their height at the top and bottom, and by at least half a map pixel
    on each side, to separate adjacent cells. Blank cells are in the mask but have no pyramids.

    Args:
        cells: In input pixels.
        map_shape: The head's output ``(height, width)``.
        stride: Input pixels per map pixel, as ``(x, y)``.

    Returns:
        The cell mask, both pyramids and the pyramids' loss weight, shape ``(4, height, width)``.
    """
    height, width = map_shape
    maps = np.zeros((4, height, width), np.float32)
    scale = np.tile(stride, 2)
    boxes = np.vstack([cells.aligned_boxes, cells.blank_boxes]) / scale
    text_boxes = cells.text_boxes / scale
    extents = np.hstack(
        [shrink_bands(boxes[:, 0::2], 0, 0.5), shrink_bands(boxes[:, 1::2], 0.1, 0.5)]
    )
    windows = np.ceil(extents - 0.5).astype(int).clip(0, [width, width, height, height]).tolist()
    xs = np.arange(width) + 0.5
    ys = np.arange(height) + 0.5
    for index, (left, right, top, bottom) in enumerate(windows):
        window = maps[:, top:bottom, left:right]
        window[0] = 1
        if index < len(text_boxes):
            x1, y1, x2, y2 = boxes[index]
            center_x, center_y = (text_boxes[index, :2] + text_boxes[index, 2:]) / 2
            window[1] = compute_pyramid(xs[left:right], x1, center_x, x2)
            window[2] = compute_pyramid(ys[top:bottom], y1, center_y, y2)[:, None]
            window[3] = 1
    return maps
