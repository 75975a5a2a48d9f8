"""Conversions between word polygons, instance masks and RoI sampling grids."""

from typing import NamedTuple

import cv2
import numpy as np

_SUPERSAMPLING = 4  # Masks are rasterized and traced at this multiple of their resolution.
_GROUP_OVERHEAD_CELLS = 2500  # The fixed cost of one group of crops, in equivalent cells.
_MAX_GROUP_CELLS = 60_000  # Bounds the memory of one group.


class SamplingGrid(NamedTuple):
    """The sampling positions of a group of ``n`` crops, in pixels of the network input.

    Attributes:
        boxes: ``(x1, y1, x2, y2)``, shape ``(n, 4)``.
        sizes: The unpadded ``(rows, columns)`` of each crop, shape ``(n, 2)``.
        ys: Row coordinates, padded to the tallest crop, shape ``(n, max_rows)``.
        xs: Column coordinates, padded to the widest crop, shape ``(n, max_columns)``.
    """

    boxes: np.ndarray
    sizes: np.ndarray
    ys: np.ndarray
    xs: np.ndarray


def measure_word_size(polygon: np.ndarray, character_count: int) -> float:
    """Estimate the line height of a straight, rotated or curved word.

    The polygon is modeled as a rectangle with the same area and perimeter.

    Args:
        polygon: Vertices in pixels, shape ``(n, 2)`` or ``(2 * n,)``.
        character_count: The length of the text, or 0 if it is unknown.

    Returns:
        In pixels, the larger of the rectangle's short side and its long side per character. The
        latter applies to a word that is narrower than it is tall.
    """
    points = polygon.astype(np.float32).reshape(-1, 2)
    half_perimeter = cv2.arcLength(points, True) / 2
    area = cv2.contourArea(points)
    side_difference = max(half_perimeter * half_perimeter - 4 * area, 0) ** 0.5
    short_side = (half_perimeter - side_difference) / 2
    long_side = (half_perimeter + side_difference) / 2
    if character_count == 2 and np.ptp(points[:, 0]) < np.ptp(points[:, 1]):
        character_count = 1
    return max(short_side, long_side / character_count if character_count else 0)


def draw_masks(polygons: list[np.ndarray], boxes: np.ndarray, mask_size: int) -> np.ndarray:
    """Rasterize each polygon on a square grid over its box.

    Args:
        polygons: Vertices in pixels, each of shape ``(k, 2)`` or ``(2 * k,)``.
        boxes: ``(x1, y1, x2, y2)`` in the same frame, shape ``(n, 4)``.
        mask_size: The number of cells along each side of the grid.

    Returns:
        The covered fraction of each cell, float32 of shape ``(n, mask_size, mask_size)``.
    """
    raster_size = mask_size * _SUPERSAMPLING
    masks = np.zeros((len(boxes), raster_size, raster_size), np.uint8)
    scales = raster_size / np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-3)
    for mask, polygon, box, scale in zip(masks, polygons, boxes, scales, strict=True):
        vertices = (polygon.reshape(-1, 2) - box[:2]) * scale
        cv2.fillPoly(mask, [vertices.clip(-1e4, 1e4).astype(np.int32)], 255)
    if not len(masks):
        return np.zeros((0, mask_size, mask_size), np.float32)
    stacked_size = (mask_size, mask_size * len(masks))
    coverage = cv2.resize(np.concatenate(masks), stacked_size, interpolation=cv2.INTER_AREA)
    return coverage.reshape(-1, mask_size, mask_size) / np.float32(255)


def is_box_filled(masks: np.ndarray) -> np.ndarray:
    """Test whether masks nearly fill their boxes, as those of straight horizontal words do.

    Args:
        masks: Probabilities, shape ``(..., size, size)``.

    Returns:
        Booleans of shape ``(...)``.
    """
    return (masks > 0.5).mean((-2, -1)) > 0.88


def trace_outline(mask: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Trace the polygon around the largest connected component of a mask.

    Args:
        mask: Probabilities over ``box``, shape ``(size, size)``.
        box: ``(x1, y1, x2, y2)`` in pixels.

    Returns:
        Clockwise vertices in the frame of ``box``, shape ``(n, 2)``. A component that nearly
        fills the box, or a rotated rectangle, gives that rectangle.
    """
    corners = box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)
    if is_box_filled(mask):
        return corners
    upsampled = cv2.resize(mask, None, fx=_SUPERSAMPLING, fy=_SUPERSAMPLING)
    binary = (upsampled > 0.5).astype(np.uint8)
    contours, _ = cv2.findContours(binary, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return corners
    contour = max(contours, key=cv2.contourArea)[:, 0]
    points = (box[:2] + contour * (box[2:] - box[:2]) / (len(binary) - 1)).astype(np.float32)
    rectangle = cv2.minAreaRect(points)
    if cv2.contourArea(points) > 0.85 * np.prod(rectangle[1]):
        polygon = cv2.boxPoints(rectangle)
    else:
        polygon = cv2.approxPolyDP(points, 0.06 * measure_word_size(points, 0), True)[:, 0]
    if len(polygon) < 3 or not (signed_area := cv2.contourArea(polygon, oriented=True)):
        return corners
    clockwise = polygon if signed_area > 0 else polygon[::-1]
    top_left_index = int(clockwise.sum(1).argmin())
    return np.roll(clockwise, -top_left_index, 0)


def _group_by_size(indices: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Split ``indices`` recursively by height or width, while that saves enough padding."""
    padded_cells = len(indices) * sizes[indices].max(0).prod()
    min_cost = padded_cells - _GROUP_OVERHEAD_CELLS
    best_split = None
    prefix_lengths = np.arange(1, len(indices))
    if len(indices) > 1:
        for axis in (0, 1):
            order = indices[sizes[indices, axis].argsort(kind='stable')]
            prefix_areas = np.maximum.accumulate(sizes[order]).prod(1)
            suffix_areas = np.maximum.accumulate(sizes[order[::-1]]).prod(1)
            costs = prefix_lengths * prefix_areas[:-1] + prefix_lengths[::-1] * suffix_areas[-2::-1]
            if costs.min() < min_cost:
                min_cost = costs.min()
                best_split = np.split(order, [costs.argmin() + 1])
    if best_split:
        return [group for subset in best_split for group in _group_by_size(subset, sizes)]
    group_count = -(-padded_cells // _MAX_GROUP_CELLS)
    return np.array_split(indices, min(group_count, len(indices)))


def plan_crops(
    boxes: np.ndarray, stride: int, short_side: int | None, long_side: int
) -> list[tuple[np.ndarray, SamplingGrid]]:
    """Compute the sampling grid of each box, in groups of similar size.

    Args:
        boxes: ``(x1, y1, x2, y2)`` in pixels, shape ``(n, 4)``.
        stride: The stride of the feature map, in pixels.
        short_side: The number of cells along the short side of a crop. None keeps the cells of
            the feature map, without resampling.
        long_side: The maximum number of cells along the long side.

    Returns:
        For each group, the indices of its boxes and their grid.
    """
    if not len(boxes):
        return []
    starts = boxes[:, 1::-1]  # (y1, x1)
    ends = boxes[:, :1:-1]  # (y2, x2)
    if not short_side:
        starts = np.floor(starts / stride + 0.25) * stride
        ends = np.ceil(ends / stride - 0.25) * stride
    extents = np.maximum(ends - starts, stride)
    nominal_steps = extents.min(1) / short_side if short_side else stride
    nominal_steps = np.maximum(nominal_steps, extents.max(1) / long_side)
    sizes = np.rint(extents / nominal_steps[:, None]).clip(1).astype(int)
    steps = extents / sizes
    plans = []
    for indices in _group_by_size(np.arange(len(boxes)), sizes):
        coordinates = []
        for axis, cell_count in enumerate(sizes[indices].max(0)):
            offsets = (np.arange(cell_count) + 0.5) * steps[indices, axis, None]
            coordinates.append((starts[indices, axis, None] + offsets).astype(np.float32))
        ys, xs = coordinates
        group_boxes = boxes[indices].astype(np.float32)
        plans.append((indices, SamplingGrid(group_boxes, sizes[indices].astype(np.int64), ys, xs)))
    return plans
