"""Table detection on a page, and cropping, rotation and deskewing of the detected regions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import cv2
import numpy as np

from docmm.imaging import affine
from docmm.imaging.normalize import estimate_image_skew, extract_foreground
from docmm.imaging.runs import find_runs
from docmm.structures.results import Detections

type Detector = Callable[[np.ndarray], Detections]

OUTWARD_SIGNS = np.array([-1, -1, 1, 1])
"""The direction in which each coordinate of ``(x1, y1, x2, y2)`` moves when a box expands."""

_CROP_MARGIN = 5.0  # in text heights; the structure model excludes what is not part of the table
_FIRST_PASS_SCORE_THRESHOLD = 0.2
_SECOND_PASS_SCORE_THRESHOLD = 0.3
_MAX_TABLE_COUNT = 100  # mmdet's default `max_per_img`
_TYPICAL_PAGE_LONG_SIDE = 560  # in pixels of the detector's input


class TableRegion(NamedTuple):
    """A detected table.

    Attributes:
        box: ``(x1, y1, x2, y2)`` in page pixels.
        is_rotated: Whether the detector classifies it as rotated by 90 degrees.
    """

    box: np.ndarray
    is_rotated: bool


def _estimate_background_color(image: np.ndarray) -> tuple[float, ...]:
    return tuple(np.median(image[::8, ::8], (0, 1)).tolist())


@dataclass
class Crop:
    """A region of a page.

    Attributes:
        image: RGB, uint8.
        matrix: The 2x3 matrix from the page to ``image``.
    """

    image: np.ndarray
    matrix: np.ndarray

    def _replace_image(self, image: np.ndarray, matrix: np.ndarray) -> Self:
        return replace(self, image=image, matrix=affine.compose_matrices(self.matrix, matrix))

    def rotate(self, degrees: float) -> Self:
        """Return the crop rotated counterclockwise by ``degrees``, padded with its background."""
        if not degrees:
            return self
        background = _estimate_background_color(self.image)
        return self._replace_image(*affine.rotate_image(self.image, degrees, background))

    def deskew(self) -> Self:
        """Return the crop rotated so that its text lines are horizontal."""
        return self.rotate(estimate_image_skew(self.image))

    def extract_region(self, box: np.ndarray) -> Self:
        """Return the part inside ``box``, an inclusive ``(x1, y1, x2, y2)`` in crop pixels."""
        x1, y1, x2, y2 = np.rint(box).astype(int).clip(0).tolist()
        translation = affine.make_scale_matrix(1, 1, (-x1, -y1))
        return self._replace_image(self.image[y1 : y2 + 1, x1 : x2 + 1], translation)


def _extend_over_foreground(box: np.ndarray, foreground_mask: np.ndarray) -> np.ndarray:
    """Extend each side of a box to the first gap that is wider than every gap inside the box."""
    box = box.clip(0, foreground_mask.shape[::-1] * 2).astype(int)
    for axis in (1, 0, 1):
        strip = foreground_mask[:, box[0] : box[2]] if axis else foreground_mask[box[1] : box[3]]
        gaps = find_runs(strip.sum(axis) == 0)
        inner_start, inner_end = np.quantile(box[axis::2], (0.1, 0.9))
        gap_widths = gaps[:, 1] - gaps[:, 0]
        is_inner_gap = (gaps[:, 0] > inner_start) & (gaps[:, 1] < inner_end)
        wide_gaps = gaps[gap_widths > 1.3 * gap_widths[is_inner_gap].max(initial=1)]
        box[axis] = wide_gaps[wide_gaps[:, 0] <= inner_start, 1].max(initial=0)
        following_starts = wide_gaps[wide_gaps[:, 1] >= inner_end, 0]
        box[axis + 2] = following_starts.min(initial=strip.shape[1 - axis])
    return box.astype(float)


def _run_detector(
    detector: Detector, image: np.ndarray, score_threshold: float, warnings: list[str]
) -> list[TableRegion]:
    detections = detector(image)
    keep = detections.scores >= score_threshold
    if keep.sum() >= _MAX_TABLE_COUNT:
        warnings.append(f'the page may have more than the {_MAX_TABLE_COUNT} tables returned')
    is_large_page = detections.input_long_side > _TYPICAL_PAGE_LONG_SIDE
    regions: list[TableRegion] = []
    for box, is_rotated in zip(
        detections.boxes[keep], detections.is_rotated[keep].tolist(), strict=True
    ):
        center_x, center_y = (box[:2] + box[2:]) / 2
        if any(x1 < center_x < x2 and y1 < center_y < y2 for (x1, y1, x2, y2), _ in regions):
            continue
        # The detector returns only fragments of a table with hundreds of rows.
        if is_large_page and max(box[2:] - box[:2]) > max(image.shape) / 3:
            box = _extend_over_foreground(box, extract_foreground(image) > 127)
        regions.append(TableRegion(box, is_rotated))
    return regions


def detect_tables(detector: Detector, image: np.ndarray, warnings: list[str]) -> list[TableRegion]:
    """Detect the tables of a page.

    The detector pools features along entire rows, so one table can suppress another beside it. If
    there is substantial foreground beside a table, a second pass runs with the tables masked.

    Args:
        detector: Returns the detections of an image.
        image: The page, uint8 RGB.
        warnings: The list to which warnings are appended.

    Returns:
        The regions of each pass, in descending order of score.
    """
    regions = _run_detector(detector, image, _FIRST_PASS_SCORE_THRESHOLD, warnings)
    if not regions:
        return regions
    masked_image = image.copy()
    background = _estimate_background_color(image)
    margins = max(image.shape) / 100 * OUTWARD_SIGNS
    masked_boxes = [(region.box + margins).clip(0).astype(int).tolist() for region in regions]
    for box in masked_boxes:
        cv2.rectangle(masked_image, box[:2], box[2:], background, cv2.FILLED)

    def count_foreground_pixels(crop: np.ndarray) -> int:
        return int(np.count_nonzero(np.abs(crop[::2, ::2, 1] - np.float32(background[1])) > 60))

    has_adjacent_foreground = any(
        count_foreground_pixels(masked_image[y1:y2])
        > 0.08 * count_foreground_pixels(image[y1:y2, x1:x2])
        for x1, y1, x2, y2 in masked_boxes
    )
    if has_adjacent_foreground:
        for region in _run_detector(detector, masked_image, _SECOND_PASS_SCORE_THRESHOLD, warnings):
            # A detection above or below a masked box is the remainder of that table.
            left, _, right, _ = region.box
            if all(left > other.box[2] or right < other.box[0] for other in regions):
                regions.append(region)
    return regions


def compute_expansion_limits(boxes: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """Compute the largest region to which each table crop may expand.

    Args:
        boxes: Table boxes as ``(x1, y1, x2, y2)`` in pixels, shape ``(n, 4)``.
        image_size: Page ``(width, height)`` in pixels.

    Returns:
        Limits of shape ``(n, 4)``. Each side is the image border, or the midpoint of the gap to
        the nearest box on that side.
    """
    limits = np.tile([0.0, 0.0, *image_size], (len(boxes), 1))
    for index, box in enumerate(boxes):
        for other in np.delete(boxes, index, 0):
            gaps = np.maximum(other[:2] - box[2:], box[:2] - other[2:])
            start = int(gaps.argmax())  # the axis along which the boxes are separated
            end = start + 2
            if other[start] + other[end] > box[start] + box[end]:
                limits[index, end] = min(limits[index, end], (box[end] + other[start]) / 2)
            else:
                limits[index, start] = max(limits[index, start], (box[start] + other[end]) / 2)
    return limits


def expand_bbox(box: np.ndarray, limits: np.ndarray, text_height: float) -> np.ndarray:
    """Add a margin of five text heights to each side of a box.

    Args:
        box: ``(x1, y1, x2, y2)`` in pixels.
        limits: The box to which the result is clipped.
        text_height: In pixels.

    Returns:
        The expanded box.
    """
    expanded_box = box + _CROP_MARGIN * text_height * OUTWARD_SIGNS
    return expanded_box.clip(np.tile(limits[:2], 2), np.tile(limits[2:], 2))
