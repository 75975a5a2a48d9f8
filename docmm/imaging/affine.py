"""Affine transforms as 2x3 matrices, which map the points of one image to those of another.

Coordinates are continuous: a pixel's top left corner, not its center, has integer coordinates.
"""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from docmm.structures import Box, Table, Word
from docmm.structures.labels import FieldsLabel
from docmm.structures.word import compute_enclosing_box, to_box


def make_scale_matrix(x: float, y: float, shift: tuple[float, float] = (0, 0)) -> np.ndarray:
    """Build the matrix that scales and then translates.

    Args:
        x: The horizontal scale factor.
        y: The vertical scale factor.
        shift: The translation ``(x, y)`` in pixels.

    Returns:
        The matrix.
    """
    return np.array([[x, 0, shift[0]], [0, y, shift[1]]], float)


def compose_matrices(matrix: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Compose transforms.

    Args:
        matrix: The transform that applies first.
        *others: The transforms that follow, in order.

    Returns:
        The matrix of the composition.
    """
    for other in others:
        matrix = other @ np.vstack([matrix, (0, 0, 1)])
    return matrix


def invert_matrix(matrix: np.ndarray) -> np.ndarray:
    """Return the matrix of the inverse transform."""
    return cv2.invertAffineTransform(matrix)


def map_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Transform points.

    Args:
        points: ``(x, y)`` in the source image, shape ``(..., 2)``.
        matrix: The transform.

    Returns:
        The points in the target image, of the same shape.
    """
    return points @ matrix[:, :2].T + matrix[:, 2]


def map_boxes(boxes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Transform boxes by the midpoints of their sides, so that a small rotation keeps their size.

    Args:
        boxes: ``(x1, y1, x2, y2)`` in the source image, shape ``(n, 4)`` or ``(4,)``.
        matrix: The transform.

    Returns:
        Axis-aligned boxes in the target image, shape ``(n, 4)``.
    """
    x1, y1, x2, y2 = np.asarray(boxes, float).reshape(-1, 4).T
    x = (x1 + x2) / 2
    y = (y1 + y2) / 2
    midpoints = map_points(np.stack([x1, y, x2, y, x, y1, x, y2], 1).reshape(-1, 4, 2), matrix)
    return np.hstack([midpoints.min(1), midpoints.max(1)])


def map_table(table: Table, matrix: np.ndarray, size: tuple[int, int] | None = None) -> Table:
    """Transform the boxes of a table and of its cells.

    Args:
        table: The table in the source image.
        matrix: The transform.
        size: The target image's ``(width, height)``, to which boxes are clipped if it is given.

    Returns:
        A copy in the target image.
    """
    boxes = [cell.bbox for cell in table.cells] + [table.bbox]
    mapped_boxes = map_boxes(np.array([box or (0, 0, 0, 0) for box in boxes]), matrix)
    if size:
        mapped_boxes = mapped_boxes.clip(0, size * 2)
    *cell_boxes, table_box = (
        to_box(mapped_box) if box else None
        for box, mapped_box in zip(boxes, mapped_boxes.tolist(), strict=True)
    )
    result = table.replace_boxes(cell_boxes)
    result.bbox = compute_enclosing_box(filter(None, [table_box, *cell_boxes]))
    return result


def map_word(word: Word, matrix: np.ndarray) -> Word:
    """Return a copy of ``word`` with its polygon transformed by ``matrix``."""
    polygon = map_points(np.reshape(word.polygon, (-1, 2)), matrix)
    return replace(word, polygon=tuple(polygon.ravel().tolist()))


def map_fields_label(label: FieldsLabel, matrix: np.ndarray) -> FieldsLabel:
    """Return a copy of an extraction ``label`` with every box transformed by ``matrix``."""

    def map_box_list(boxes: list[Box]) -> list[Box]:
        return list(map(to_box, map_boxes(np.array(boxes), matrix))) if boxes else []

    lines = zip(map_box_list([line.bbox for line in label.lines]), label.lines, strict=True)
    return replace(
        label,
        boxes={key: map_box_list(boxes) for key, boxes in label.boxes.items()},
        questions=[replace(item, boxes=map_box_list(item.boxes)) for item in label.questions],
        lines=[Word.from_box(box, line.text) for box, line in lines],
    )


def resize_image(image: np.ndarray, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
    """Scale an image.

    Args:
        image: Shape ``(height, width)`` or ``(height, width, channels)``.
        x: The horizontal scale factor.
        y: The vertical scale factor.

    Returns:
        The resized image, of at least one pixel, and the matrix into it.
    """
    height, width = image.shape[:2]
    new_width = max(1, round(width * x))
    new_height = max(1, round(height * y))
    interpolation = cv2.INTER_AREA if x * y < 1 else cv2.INTER_CUBIC
    resized = cv2.resize(image, (new_width, new_height), interpolation=interpolation)
    return resized, make_scale_matrix(new_width / width, new_height / height)


def resize_to_fit(
    image: np.ndarray, bounds: ArrayLike, factor: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Scale an image to the largest size within limits, keeping its aspect ratio.

    Args:
        image: Shape ``(height, width)`` or ``(height, width, channels)``.
        bounds: The maximum short side and long side, in pixels.
        factor: The maximum scale factor.

    Returns:
        The resized image and the matrix into it.
    """
    scale = min(*np.divide(bounds, sorted(image.shape[:2])), factor or np.inf)
    return resize_image(image, scale, scale)


def rotate_image(
    image: np.ndarray, degrees: float, fill: float | tuple
) -> tuple[np.ndarray, np.ndarray]:
    """Rotate an image on a canvas that holds all of it.

    Args:
        image: Shape ``(height, width)`` or ``(height, width, channels)``.
        degrees: The counterclockwise angle.
        fill: The color of the canvas.

    Returns:
        The rotated image and the matrix into it.
    """
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, 1)
    corners = map_points(np.array([(0, 0), (width, 0), (0, height), (width, height)]), matrix)
    matrix[:, 2] = -corners.min(0)
    size = np.ceil(np.ptp(corners, axis=0).round(3)).astype(int).tolist()
    # OpenCV puts integer coordinates at pixel centers.
    center_matrix = compose_matrices(
        make_scale_matrix(1, 1, (0.5, 0.5)), matrix, make_scale_matrix(1, 1, (-0.5, -0.5))
    )
    rotated = cv2.warpAffine(image, center_matrix, size, flags=cv2.INTER_CUBIC, borderValue=fill)
    return rotated, matrix


def rotate_right_angle(image: np.ndarray, degrees: int) -> tuple[np.ndarray, np.ndarray]:
    """Rotate an image without interpolation.

    Args:
        image: Shape ``(height, width)`` or ``(height, width, channels)``.
        degrees: The counterclockwise angle, a multiple of 90.

    Returns:
        The rotated image, which is ``image`` itself for an angle of 0, and the matrix into it.
    """
    height, width = image.shape[:2]
    if degrees % 360 == 0:
        return image, make_scale_matrix(1, 1)
    code, rows = {
        90: (cv2.ROTATE_90_COUNTERCLOCKWISE, [[0, 1, 0], [-1, 0, width]]),
        180: (cv2.ROTATE_180, [[-1, 0, width], [0, -1, height]]),
        270: (cv2.ROTATE_90_CLOCKWISE, [[0, -1, height], [1, 0, 0]]),
    }[degrees % 360]
    return cv2.rotate(image, code), np.array(rows, float)
