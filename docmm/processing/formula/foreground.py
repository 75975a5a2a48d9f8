"""Extracts the foreground of one formula from a screenshot, without borders, rules and noise.

Throughout, ``stats`` is OpenCV's table of connected components without the background row: the
``(left, top, width, height, area)`` of each in pixels, shape ``(n, 5)``.
"""

from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

_MIN_CONTRAST = 24  # gray levels
_MIN_NOISE_DISTANCE = 6  # symbol heights between a small component and the formula


class _Foreground(NamedTuple):
    """The contrast of each pixel with the background, and its binarization. Both are uint8."""

    contrast: np.ndarray
    mask: np.ndarray


def compute_component_stats(mask: np.ndarray) -> np.ndarray:
    """Measure the 8-connected components of a binary image.

    Args:
        mask: uint8 of shape ``(height, width)``, nonzero in the foreground.

    Returns:
        The ``(left, top, width, height, area)`` of each component in pixels, shape ``(n, 5)``.
    """
    return cv2.connectedComponentsWithStats(mask, connectivity=8)[2][1:]


def compute_enclosing_bbox(stats: np.ndarray) -> tuple[int, int, int, int]:
    """Compute the bounding box of a set of components.

    Args:
        stats: At least one row of :func:`compute_component_stats`.

    Returns:
        ``(x1, y1, x2, y2)`` in pixels, with exclusive ends.
    """
    x1, y1 = stats[:, :2].min(0).tolist()
    x2, y2 = (stats[:, :2] + stats[:, 2:4]).max(0).tolist()
    return x1, y1, x2, y2


def estimate_symbol_height(stats: np.ndarray) -> float:
    """Estimate the height of the larger letters and digits, ignoring brackets, bars and dots.

    Args:
        stats: At least one row of :func:`compute_component_stats`.

    Returns:
        The height in pixels.
    """
    width, height, area = stats[:, 2:].T
    long_side = np.maximum(width, height)
    is_solid = (area > 0.6 * long_side * long_side) | (long_side <= 3)
    is_dot = is_solid & (long_side < 0.3 * long_side.max())
    is_letter = (width < 2.5 * height) & (height < 2.5 * width) & (height >= 3) & ~is_dot
    heights = np.sort(height[is_letter])
    if not len(heights):
        return float(np.median(long_side[long_side > 0.3 * long_side.max()]))
    heights = heights[heights > 0.45 * heights[len(heights) // 2]]
    quantile_indices = (np.linspace(0.5, 0.9, 9) * len(heights)).astype(int)
    return float(heights[quantile_indices].mean())


def _estimate_background_color(image: np.ndarray) -> np.ndarray:
    """Return the median color of the border if it is uniform, and otherwise of the whole image."""
    border = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    border_color = np.median(border, 0)
    if np.mean(np.abs(border - border_color).max(1) < _MIN_CONTRAST) > 0.9:
        return border_color
    # The foreground touches the border, as in a tight crop.
    stride = 1 + min(image.shape[:2]) // 200
    return np.median(image[::stride, ::stride], (0, 1))


def _compute_contrast(image: np.ndarray, background_color: np.ndarray, sign: int) -> np.ndarray:
    """Return the maximum over channels of ``sign * (image - background_color)``, saturated."""
    differences = (
        cv2.addWeighted(channel, sign, channel, 0, -sign * value)
        for channel, value in zip(
            cv2.split(image), background_color.astype(int).tolist(), strict=True
        )
    )
    return reduce(cv2.max, differences)


def _segment_foreground(image: np.ndarray, background_color: np.ndarray) -> _Foreground | None:
    """Segment the darker or the lighter pixels, whichever contrast more. None if both are faint."""
    dark_contrast = _compute_contrast(image, background_color, -1)
    light_contrast = _compute_contrast(image, background_color, 1)
    # The blur keeps pixel noise from counting as foreground.
    dark_peak = cv2.blur(dark_contrast, (2, 2)).max()
    light_peak = cv2.blur(light_contrast, (2, 2)).max()
    peak = max(dark_peak, light_peak)
    if peak < _MIN_CONTRAST:
        return None
    contrast = light_contrast if light_peak > dark_peak else dark_contrast
    return _Foreground(contrast, (contrast > peak / 4).astype(np.uint8))


def _segment_inside_frame(image: np.ndarray, mask: np.ndarray) -> _Foreground | None:
    """If ``mask`` is one rectangular frame or panel, segment its content. Otherwise return None."""
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    x, y, width, height = cv2.boundingRect(mask)
    max_area = max(map(cv2.contourArea, contours))
    if min(width, height) < 20 or max_area < 0.96 * (width - 1) * (height - 1):
        return None
    region = np.s_[y : y + height, x : x + width]
    background_color = np.median(image[region], (0, 1))
    distance = np.abs(image[region] - background_color.astype(np.int16)).max(2)
    inner_mask = (distance > _MIN_CONTRAST).astype(np.uint8)
    # The frame is whatever is connected to the padding.
    labels = cv2.connectedComponents(np.pad(inner_mask, 1, constant_values=1))[1]
    is_content = (labels != labels[0, 0])[1:-1, 1:-1, None]
    content = np.full_like(image, background_color)
    np.copyto(content[region], image[region], where=is_content)
    return _segment_foreground(content, background_color)


def _find_rule_components(stats: np.ndarray, image_size: np.ndarray) -> np.ndarray:
    """Return a mask of the rules that span the image's ``(width, height)`` beside the formula."""
    starts = stats[:, :2]
    sizes = stats[:, 2:4]
    areas = stats[:, 4]
    ends = starts + sizes
    is_thin = areas < 0.1 * sizes.max(1) ** 2
    is_solid = areas > 0.9 * sizes.prod(1)
    # One column per axis. A rule is a solid line, or a border that spans both axes.
    spans_axis = (sizes == image_size) & is_thin[:, None]
    spans_axis &= sizes > 0.5 * sizes.max(1, keepdims=True)
    spans_both_axes = spans_axis.all(1, keepdims=True)
    spans_axis &= is_solid[:, None] | spans_both_axes
    is_content = ~spans_axis.any(1)
    if not is_content.any():
        return np.zeros(len(stats), bool)
    content_start = starts[is_content].min(0)
    content_end = ends[is_content].max(0)
    is_outside = (ends <= content_start) | (starts >= content_end)
    is_beside_content = is_outside[:, ::-1] | spans_both_axes
    # In a tight crop, an overline or the bars of |x| also span the image.
    is_tight_crop = (starts.min(0) == 0).all() and (ends.max(0) == image_size).all()
    margins = image_size - (content_end - content_start)
    has_wide_margin = margins > 2 * estimate_symbol_height(stats[is_content])
    return (spans_axis & is_beside_content & (has_wide_margin | (not is_tight_crop))).any(1)


def _find_noise_components(stats: np.ndarray, image_size: np.ndarray) -> np.ndarray:
    """Return a mask of the rules, and of the small components that are far from the formula."""
    is_noise = _find_rule_components(stats, image_size)
    starts = stats[:, :2]
    sizes = stats[:, 2:4]
    ends = starts + sizes
    symbol_height = estimate_symbol_height(stats[~is_noise])
    is_symbol = ~is_noise & (sizes.max(1) > 0.4 * symbol_height)
    if is_symbol.any():
        margin = _MIN_NOISE_DISTANCE * symbol_height
        region_start = starts[is_symbol].min(0) - margin
        region_end = ends[is_symbol].max(0) + margin
        is_noise |= ((ends < region_start) | (starts > region_end)).any(1)
    return is_noise


def crop_foreground(image: np.ndarray) -> tuple[np.ndarray, tuple[int, int]] | None:
    """Crop an image to its formula.

    Args:
        image: uint8 of shape ``(height, width)`` or ``(height, width, channels)``, in any colors.

    Returns:
        The formula as a light-on-black grayscale crop, and the ``(x, y)`` of the crop's top-left
        corner in ``image``. None if the image is blank.
    """
    image = np.atleast_3d(image)
    foreground = _segment_foreground(image, _estimate_background_color(image))
    if foreground is None:
        return None
    contrast, mask = _segment_inside_frame(image, foreground.mask) or foreground
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=8)
    stats = stats[1:]
    is_noise = _find_noise_components(stats, np.array(contrast.shape[::-1]))
    if is_noise.any():
        is_noise_label = np.append(False, is_noise)  # Label 0 is the background.
        contrast[is_noise_label[np.asarray(labels, int)]] = 0
    x1, y1, x2, y2 = compute_enclosing_bbox(stats[~is_noise])
    return contrast[y1:y2, x1:x2], (x1, y1)
