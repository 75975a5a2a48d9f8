"""Line segmentation of long multi-line formulas, so that each line can be recognized separately.

A *band* is the set of connected components between two blank pixel rows. A line is one or more
consecutive bands. Both are arrays of rows of :func:`.foreground.compute_component_stats`.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from .foreground import compute_component_stats, compute_enclosing_bbox, estimate_symbol_height

type Region = tuple[slice, slice]
"""The rows and the columns of an image region."""

_FOREGROUND_THRESHOLD = 50  # gray level
_MAX_DOT_SIZE = 4  # pixels
_MIN_COMPONENT_COUNT = 30  # A smaller formula is recognized well unsplit, including its columns.
# A candidate line is an operator's limits if, relative to the line with the largest foreground
# area, both its symbol height and its area are below these ratios.
_MAX_LIMITS_RATIOS = (0.8, 0.4)
# In symbol heights:
_MIN_LINE_SIZE = (0.95, 2.5)  # the height of its tallest component, and its width
_MIN_LARGE_OPERATOR_HEIGHT = 1.45
_MAX_LIMITS_OVERHANG = 2  # beyond each side of their operator
_MAX_ATTACHMENT_GAP = 1.3  # from a numerator to its bar, or from a limit to its operator


def _binarize_image(image: np.ndarray) -> np.ndarray:
    return (image > _FOREGROUND_THRESHOLD).astype(np.uint8)


def count_components(image: np.ndarray) -> int:
    """Count connected components, except dots, which may be noise or a dotted rule.

    Args:
        image: A normalized formula image, uint8 of shape ``(height, width)``.

    Returns:
        The number of components.
    """
    sizes = compute_component_stats(_binarize_image(image))[:, 2:4]
    return int((sizes.max(1) > _MAX_DOT_SIZE).sum())


def _is_attached_band(band: np.ndarray, base_band: np.ndarray, symbol_height: float) -> bool:
    """Return whether ``band`` is mostly numerators, denominators or limits of ``base_band``."""
    left, top, width, height, area = base_band.T
    band_top = band[:, 1].min()
    band_bottom = (band[:, 1] + band[:, 3]).max()
    gaps = np.maximum(top - band_bottom, band_top - top - height)
    is_wide_and_sparse = (width > 2 * symbol_height) & (area < 0.3 * symbol_height * width)
    is_bar = (width > 3 * height) | is_wide_and_sparse
    is_operator = (height > _MIN_LARGE_OPERATOR_HEIGHT * symbol_height) & (width > 0.55 * height)
    is_anchor = (is_bar | is_operator) & (gaps < _MAX_ATTACHMENT_GAP * symbol_height)
    overhang = 1 + is_operator * _MAX_LIMITS_OVERHANG * symbol_height
    centers = band[:, :1] + band[:, 2:3] / 2
    is_aligned = (centers >= left - overhang) & (centers <= left + width + overhang)
    return np.mean((is_aligned & is_anchor).any(1)) > 0.6


def _find_fragments(lines: Sequence[np.ndarray], symbol_height: float) -> np.ndarray:
    """Return a mask of the candidate ``lines`` that are too small, such as accents or limits."""
    sizes = np.array([(line[:, 3].max(), np.ptp(line[:, 0]) + symbol_height) for line in lines])
    is_small = (sizes / symbol_height < _MIN_LINE_SIZE).any(1)
    heights_and_areas = np.array(
        [(estimate_symbol_height(line), line[:, 4].sum()) for line in lines]
    )
    ratios = heights_and_areas / heights_and_areas[heights_and_areas[:, 1].argmax()]
    return is_small | (ratios < _MAX_LIMITS_RATIOS).all(1)


def _get_line_region(line: np.ndarray) -> Region:
    """Return the bounding box of ``line`` with a margin of one pixel."""
    x1, y1, x2, y2 = compute_enclosing_bbox(line)
    return np.s_[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1]


def find_lines(image: np.ndarray) -> list[Region]:
    """Split a formula into the lines that blank pixel rows separate.

    Args:
        image: A normalized formula image, uint8 of shape ``(height, width)``.

    Returns:
        The region of each line, from top to bottom. Empty if the formula should not be split.
    """
    mask = _binarize_image(image)
    # Alternately the first row of a band and the first row after it.
    band_edges = np.flatnonzero(np.diff(mask.any(1), prepend=False, append=False))
    band_count = len(band_edges) // 2
    if band_count < 2:
        return []
    stats = compute_component_stats(mask)
    if len(stats) < _MIN_COMPONENT_COUNT:
        return []
    symbol_height = estimate_symbol_height(stats)
    # Horizontal erosion finds a fraction bar even where it touches a letter.
    bar_mask = cv2.erode(mask, np.ones((1, round(1.5 * symbol_height)), np.uint8))
    stats = np.vstack([stats, compute_component_stats(bar_mask)])
    band_indices = np.searchsorted(band_edges[::2], stats[:, 1], 'right') - 1
    bands = [stats[band_indices == index] for index in range(band_count)]
    line_breaks = [
        index
        for index, (upper, lower) in enumerate(pairwise(bands), 1)
        if not _is_attached_band(upper, lower, symbol_height)
        and not _is_attached_band(lower, upper, symbol_height)
    ]
    boundaries = [0, *line_breaks, band_count]
    gap_heights = [np.inf, *np.diff(band_edges)[1::2], np.inf]  # by boundary
    while len(boundaries) > 2:
        lines = [np.concatenate(bands[start:end]) for start, end in pairwise(boundaries)]
        is_fragment = _find_fragments(lines, symbol_height)
        if not is_fragment.any():
            return [_get_line_region(line) for line in lines]
        # Merge the first fragment into its nearer neighbor.
        index = int(is_fragment.argmax())
        boundaries.remove(min(boundaries[index : index + 2], key=gap_heights.__getitem__))
    return []
