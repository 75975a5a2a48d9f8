"""Normalizes a formula image: light on black, tightly cropped, and at a fixed symbol height."""

import cv2
import numpy as np

from docmm.errors import LimitExceededError
from docmm.imaging import affine
from docmm.imaging.normalize import extract_foreground

from .foreground import compute_component_stats, crop_foreground, estimate_symbol_height

MAX_PIXELS = 300_000
"""The maximum area of a normalized image: about twenty full lines of a page."""

MARGIN = 3  # pixels
MIN_SIDE = 17  # pixels; the smallest input of the im2latex paper's encoder


def stretch_contrast(image: np.ndarray) -> np.ndarray:
    """Restore the contrast that thin strokes lose through downscaling or blur.

    Args:
        image: A light-on-black uint8 image.

    Returns:
        The image scaled to a maximum of 255, with a gain of at most 2.55.
    """
    return cv2.convertScaleAbs(image, alpha=255 / max(int(image.max()), 100))


def normalize_formula(
    image: np.ndarray, text_height: float, stretch: tuple[float, float] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Convert an image of one formula to the model's input.

    Args:
        image: uint8 of shape ``(height, width)`` or ``(height, width, channels)``, in any colors.
        text_height: The target of :func:`.foreground.estimate_symbol_height`, in pixels.
        stretch: Additional ``(x, y)`` scale factors, for augmentation. If given, an image above
            :data:`MAX_PIXELS` is downscaled instead of rejected.

    Returns:
        The normalized grayscale image, which is all 0 for a blank input, and the affine matrix from
        the input's pixel coordinates to its own.

    Raises:
        LimitExceededError: The normalized image would exceed :data:`MAX_PIXELS`.
    """
    cropped = crop_foreground(image)
    if cropped is None:
        return np.zeros((MIN_SIDE, MIN_SIDE), np.uint8), affine.make_scale_matrix(1, 1)
    crop, (left, top) = cropped
    # The padding makes the background the majority of the pixels, even around a solid bar.
    padding = min(crop.shape) // 3 + 1
    crop = extract_foreground(255 - np.pad(crop, padding))[padding:-padding, padding:-padding]
    stats = compute_component_stats((crop > 80).astype(np.uint8))
    scale = text_height / (estimate_symbol_height(stats) if len(stats) else max(crop.shape))
    max_scale = (MAX_PIXELS / crop.size) ** 0.5
    if scale > max_scale and not stretch:
        raise LimitExceededError(
            f'the normalized image has {crop.size * scale**2:,.0f} pixels, above the limit of '
            f'{MAX_PIXELS:,}; crop the image to one formula'
        )
    scale_x, scale_y = np.multiply(min(scale, max_scale), stretch or (1, 1))
    resized, resize_matrix = affine.resize_image(crop, scale_x, scale_y)
    margin_y, margin_x = (max(MARGIN, (MIN_SIDE - side + 1) // 2) for side in resized.shape)
    normalized = cv2.copyMakeBorder(
        stretch_contrast(resized), margin_y, margin_y, margin_x, margin_x, cv2.BORDER_CONSTANT
    )
    matrix = affine.compose_matrices(
        affine.make_scale_matrix(1, 1, (-left, -top)),
        resize_matrix,
        affine.make_scale_matrix(1, 1, (margin_x, margin_y)),
    )
    return normalized, matrix
