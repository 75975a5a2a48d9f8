"""LGPMA's box refinement: each edge moves to the zero crossing of the box's pyramid mask."""

import cv2
import numpy as np

from .targets import compute_bin_centers, compute_pyramid

_MIN_PYRAMID_VALUE = 0.1  # Lower values may lie outside the cell, where the pyramid is flat.
_MIN_RISE = 0.3  # from a box's edge to its peak; a flatter plane does not locate the edge


def compute_text_centers(boxes: np.ndarray, text_masks: np.ndarray) -> np.ndarray:
    """Compute the centroid of each text mask.

    Args:
        boxes: ``(x1, y1, x2, y2)`` in input pixels, shape ``(n, 4)``.
        text_masks: The text probability over each box, shape ``(n, height, width)``.

    Returns:
        ``(x, y)`` in input pixels, shape ``(n, 2)``. An empty mask gives the box's center.
    """
    weights = text_masks * (text_masks >= 0.5 * text_masks.max((1, 2), keepdims=True)) + 1e-9
    xs, ys = compute_bin_centers(boxes, text_masks.shape[1:])
    moments = np.stack([(weights.sum(1) * xs).sum(1), (weights.sum(2) * ys).sum(1)], 1)
    return moments / weights.sum((1, 2))[:, None]


def rescore_pyramids(
    boxes: np.ndarray,
    centers: np.ndarray,
    pyramids: np.ndarray,
    global_maps: np.ndarray,
    stride: tuple[float, float],
) -> np.ndarray:
    """Blend the local pyramids with the global ones, whose weight grows toward a box's border.

    A box changes only within the connected component of the global mask that contains its center.

    Args:
        boxes: ``(x1, y1, x2, y2)`` in input pixels, shape ``(n, 4)``.
        centers: The text centers in input pixels, shape ``(n, 2)``.
        pyramids: Horizontal and vertical, over each box; shape ``(n, 2, height, width)``.
        global_maps: The cell probability and both pyramids, shape ``(3, map height, map width)``.
        stride: Input pixels per map pixel, as ``(x, y)``.

    Returns:
        The blended pyramids, with the shape of ``pyramids``.
    """
    _, components = cv2.connectedComponents((global_maps[0] > 0.5).astype(np.uint8), connectivity=4)
    xs, ys = compute_bin_centers(boxes, pyramids.shape[2:])
    map_height, map_width = components.shape

    def to_map_indices(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        row_indices = (y / stride[1]).astype(int).clip(0, map_height - 1)
        column_indices = (x / stride[0]).astype(int).clip(0, map_width - 1)
        return row_indices, column_indices

    rows, columns = to_map_indices(xs[:, None, :], ys[:, :, None])
    center_components = components[to_map_indices(*centers.T)][:, None, None]
    is_in_component = (components[rows, columns] == center_components) & (center_components > 0)
    local_weights = (
        compute_pyramid(xs, boxes[:, [0]], centers[:, [0]], boxes[:, [2]])[:, None, :],
        compute_pyramid(ys, boxes[:, [1]], centers[:, [1]], boxes[:, [3]])[:, :, None],
    )
    blended = [
        weight * pyramids[:, axis] + (1 - weight) * global_maps[1 + axis][rows, columns]
        for axis, weight in enumerate(local_weights)
    ]
    return np.where(is_in_component[:, None], np.stack(blended, 1), pyramids)


def _fit_zero_crossings(
    distances: np.ndarray, values: np.ndarray, edge_distances: np.ndarray
) -> np.ndarray:
    """Fit a line to each row's values at positive ``distances``. Return its root, or NaN."""
    is_fitted = (distances > 0) & (values > _MIN_PYRAMID_VALUE)
    point_counts = is_fitted.sum(1)
    with np.errstate(divide='ignore', invalid='ignore'):
        mean_distances = (distances * is_fitted).sum(1) / point_counts
        mean_values = (values * is_fitted).sum(1) / point_counts
        offsets = (distances - mean_distances[:, None]) * is_fitted
        slopes = (offsets * values).sum(1) / (offsets**2).sum(1)
        is_valid = (point_counts >= 3) & (-slopes * edge_distances > _MIN_RISE)
        return np.where(is_valid, mean_distances - mean_values / slopes, np.nan)


def refine_boxes(
    boxes: np.ndarray, centers: np.ndarray, pyramids: np.ndarray, image_size: tuple[int, int]
) -> np.ndarray:
    """Fit a plane to each face of each pyramid, and move the box's edge to its zero crossing.

    Over a rectangle, the fit reduces to a line through the means along the edge. An edge is
    unchanged if its fit is singular, flat or reversed, or if it would leave the image.

    Args:
        boxes: ``(x1, y1, x2, y2)`` in input pixels, shape ``(n, 4)``.
        centers: The text centers in input pixels, shape ``(n, 2)``.
        pyramids: Horizontal and vertical, over each box; shape ``(n, 2, height, width)``.
        image_size: The unpadded input's ``(width, height)``.

    Returns:
        The refined boxes, shape ``(n, 4)``.
    """
    refined_boxes = boxes.copy()
    for axis, points in enumerate(compute_bin_centers(boxes, pyramids.shape[2:])):
        # The mean excludes the lines of the RoI that the other pyramid locates outside the cell.
        weights = (pyramids[:, 1 - axis].max(2 - axis, keepdims=True) > _MIN_PYRAMID_VALUE) + 1e-9
        profiles = (pyramids[:, axis] * weights).sum(1 + axis) / weights.sum(1 + axis)
        peaks = centers[:, axis]
        for side, sign in ((axis, -1), (axis + 2, 1)):
            distances = sign * (points - peaks[:, None])
            edge_distances = sign * (boxes[:, side] - peaks)
            edges = peaks + sign * _fit_zero_crossings(distances, profiles, edge_distances)
            is_in_image = (edges >= 0) & (edges <= image_size[axis])
            refined_boxes[:, side] = np.where(is_in_image, edges, boxes[:, side])
    return refined_boxes
