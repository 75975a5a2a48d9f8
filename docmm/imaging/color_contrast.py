"""Gives luminance contrast to text that differs from its background only in hue.

The models read grayscale images, in which red text on green, or yellow on white, is invisible.
"""

from dataclasses import dataclass

import cv2
import numpy as np

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_MIN_COLOR_CONTRAST = 60  # levels, in the channel that differs most
_MAX_LUMA_CONTRAST = 48  # levels; text with more is legible in grayscale
_MAX_LUMA_RATIO = 0.35  # of the color contrast
_MAX_FLAT_DEVIATION = 6  # levels
_MAX_TEXT_HEIGHT = 600  # pixels
_MIN_TEXT_HEIGHT = 6  # pixels
_EDGE_KERNEL = np.ones((5, 5), np.uint8)  # JPEG spreads a color edge over several pixels.
_MARGIN = 2  # pixels by which that kernel widens a shape


@dataclass
class _Shape:
    """A connected shape of one color on a uniform background.

    Attributes:
        window: Its ``(rows, columns)`` in the image, with a margin.
        colors: The RGB of the background and of the foreground, shape ``(2, 3)``.
        coverage: The fraction of each pixel of ``window`` that the foreground covers.
        is_text: Whether it consists of thin strokes.
        has_flat_background: Whether its background is free of texture and noise.
    """

    window: tuple[slice, slice]
    colors: np.ndarray
    coverage: np.ndarray
    is_text: bool
    has_flat_background: bool


def _compute_channel_max(image: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(image)
    return cv2.max(cv2.max(red, green), blue)


def _find_colored_window(image: np.ndarray) -> tuple[slice, slice] | None:
    """Return the ``(rows, columns)`` that contain all saturated pixels, if there are any."""
    step = 3
    red, green, blue = cv2.split(np.ascontiguousarray(image[::step]))
    chroma = cv2.max(cv2.absdiff(red, green), cv2.absdiff(blue, green))
    x, y, width, height = cv2.boundingRect(cv2.inRange(chroma, _MIN_COLOR_CONTRAST // 2, 255))
    if not width:
        return None
    rows = slice(max(step * y - 8, 0), step * (y + height) + 8)
    return rows, slice(max(x - 8, 0), x + width + 8)


def _find_hue_edges(image: np.ndarray) -> np.ndarray:
    """Return a uint8 mask of the edges that are strong in color and weak in luminance."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    luma_contrast = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, _EDGE_KERNEL)
    color_contrast = _compute_channel_max(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _EDGE_KERNEL))
    levels = np.arange(256)
    limits = np.minimum(_MAX_LUMA_RATIO * levels, _MAX_LUMA_CONTRAST)
    limits[:_MIN_COLOR_CONTRAST] = 0
    return cv2.compare(luma_contrast, cv2.LUT(color_contrast, limits.astype(np.uint8)), cv2.CMP_LT)


def _analyze_shape(image: np.ndarray, window: tuple[slice, slice]) -> _Shape | None:
    """Return None unless ``window`` holds just two colors, with the background along its border."""
    crop = image[window]
    border = np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]])
    background = np.sort(border, axis=0)[len(border) // 2].astype(np.float32)
    border_deviation = np.sort(abs(border - background).max(1))[len(border) * 3 // 4]
    if border_deviation >= _MIN_COLOR_CONTRAST / 2:
        return None
    offsets = crop - background
    distances = _compute_channel_max(abs(offsets))
    is_foreground = distances > max(_MIN_COLOR_CONTRAST, 0.6 * distances.max())
    if not is_foreground.any():
        return None
    direction = offsets[is_foreground].mean(0)
    contrast = abs(direction).max()
    if contrast < _MIN_COLOR_CONTRAST or abs(direction @ _LUMA_WEIGHTS) > _MAX_LUMA_CONTRAST:
        return None
    coverage = (offsets @ direction / (direction @ direction)).clip(0)
    is_other_color = _compute_channel_max(abs(offsets - coverage[..., None] * direction)) > max(
        0.3 * contrast, _MIN_COLOR_CONTRAST / 2
    )
    # A highlight around dark text, or a picture, has further colors.
    if np.count_nonzero(is_other_color) > 0.05 * np.count_nonzero(is_foreground):
        return None
    coverage[is_other_color] = 0
    mask = (coverage > 0.5).view(np.uint8)
    _, _, width, height = cv2.boundingRect(mask)
    stroke_radius = cv2.distanceTransform(np.pad(mask, 1), cv2.DIST_L1, 3).max()
    is_text = min(width, height) >= max(_MIN_TEXT_HEIGHT, 4 * stroke_radius)
    colors = np.stack([background, background + direction])
    return _Shape(window, colors, coverage, is_text, border_deviation <= _MAX_FLAT_DEVIATION)


def restore_color_contrast(image: np.ndarray) -> np.ndarray:
    """Repaint in black or white the text that would vanish in grayscale.

    Args:
        image: uint8 RGB of shape ``(height, width, 3)``, which is not modified.

    Returns:
        ``image`` itself if it has no such text, and otherwise a copy in which only that changed.
    """
    colored_window = _find_colored_window(image)
    if colored_window is None:
        return image
    colored = image[colored_window]
    contours, hierarchy = cv2.findContours(
        _find_hue_edges(colored), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    shapes = []
    for index, contour in enumerate(contours):
        x, y, width, height = cv2.boundingRect(contour)
        is_hole = hierarchy[0, index, 3] >= 0
        if is_hole or min(width, height) <= 2 * _MARGIN or min(width, height) > _MAX_TEXT_HEIGHT:
            continue
        window = slice(max(y - 1, 0), y + height + 1), slice(max(x - 1, 0), x + width + 1)
        if shape := _analyze_shape(colored, window):
            shapes.append(shape)
    text_shapes = [shape for shape in shapes if shape.is_text]
    # One or two compact shapes on a textured background are details of a photograph.
    if len(text_shapes) < 3 and not any(
        shape.has_flat_background or max(shape.coverage.shape) > 2 * min(shape.coverage.shape)
        for shape in text_shapes
    ):
        return image
    text_colors = np.unique(np.rint([shape.colors / 8 for shape in text_shapes]) * 8, axis=0)
    max_text_height = max(min(shape.coverage.shape) for shape in text_shapes)
    result = image.copy()
    for shape in shapes:
        # Periods and dashes are solid, so their colors identify them as text.
        has_text_colors = abs(text_colors - shape.colors).max((1, 2)).min() < _MIN_COLOR_CONTRAST
        if has_text_colors and min(shape.coverage.shape) <= max_text_height:
            background = shape.colors[0]
            target = 0 if background @ _LUMA_WEIGHTS >= 128 else 255
            coverage = shape.coverage.clip(0, 1)[..., None]
            repainted = np.rint(background + coverage * (target - background)).astype(np.uint8)
            np.copyto(result[colored_window][shape.window], repainted, where=coverage > 0.05)
    return result
