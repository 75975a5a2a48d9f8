"""Normalizes the skew, margins and text height of a receipt or a page."""

import cv2
import numpy as np

from docmm.imaging import affine
from docmm.imaging.normalize import MARGIN, normalize_image

SIZE_DIVISOR = 32
"""The height and width of a normalized page are multiples of this."""


def normalize_document(
    image: np.ndarray, text_height: float, max_pixels: int, stretch: tuple[float, float] = (1, 1)
) -> tuple[np.ndarray, np.ndarray, int]:
    """Deskew and scale a page, crop it to its foreground, and pad it to ``SIZE_DIVISOR``.

    Args:
        image: RGB or grayscale, uint8.
        text_height: The target text height in pixels.
        max_pixels: A cropped page with more pixels is downscaled to this count.
        stretch: Additional scale factors along x and y, for augmentation.

    Returns:
        The image as uint8 of shape ``(height, width)`` with the background at 0, the 2x3 affine
        matrix from ``image`` to it, and the pixel count before downscaling and padding.
    """
    foreground, matrix = normalize_image(image, text_height, stretch)
    # The blur excludes isolated noise pixels from the crop.
    is_dense = cv2.blur(foreground, (round(2 * text_height), round(text_height))) > 24
    x, y, width, height = cv2.boundingRect(is_dense.astype(np.uint8))
    left = max(x - MARGIN, 0)
    top = max(y - MARGIN, 0)
    foreground = foreground[top : y + height + MARGIN, left : x + width + MARGIN]
    if not width:
        foreground = np.zeros_like(foreground)
    matrix = affine.compose_matrices(matrix, affine.make_scale_matrix(1, 1, (-left, -top)))
    pixel_count = foreground.size
    if pixel_count > max_pixels:
        scale = (max_pixels / pixel_count) ** 0.5
        foreground, resize_matrix = affine.resize_image(foreground, scale, scale)
        matrix = affine.compose_matrices(matrix, resize_matrix)
    padding = [(0, -length % SIZE_DIVISOR) for length in foreground.shape]
    return np.pad(foreground, padding), matrix, pixel_count
