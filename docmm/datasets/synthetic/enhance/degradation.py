"""Training pairs for each enhancement mode: a degraded page and its target."""

from functools import partial

import cv2
import numpy as np

from docmm.imaging import degrade
from docmm.imaging.degrade import apply_random_subset

from .overlays import OverlayGenerator

MAX_BORDER_WIDTH = 5.0
"""In text heights. A scanner border erases any content within this distance of the page edge."""

# Typical of any scan. The modes that remove one specific degradation must preserve these.
_PRESERVED_DEGRADATIONS = ((degrade.add_paper_texture, 0.45), (degrade.add_shading, 0.25))


def _binarize_clean_page(clean: np.ndarray, text_height: float) -> np.ndarray:
    """Threshold near the local midrange, or at a fixed level where the local contrast is low."""
    gray = cv2.cvtColor(clean, cv2.COLOR_RGB2GRAY)
    window_size = int(text_height) | 1
    kernel = np.ones((window_size, window_size), np.uint8)
    local_min = cv2.erode(gray, kernel)
    local_max = cv2.dilate(gray, kernel)
    local_threshold = cv2.addWeighted(local_min, 0.42, local_max, 0.58, 0)
    is_background = gray > np.where(local_max - local_min > 75, local_threshold, 110)
    return cv2.cvtColor(is_background * np.uint8(255), cv2.COLOR_GRAY2RGB)


def _sample_scanner_border(
    rng: np.random.Generator, shape: tuple[int, ...], text_height: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the alpha map of a dark border along one side, and the mask of the margin to clear."""
    axis = int(rng.integers(2))
    indices = np.indices(shape[:2], np.float32)[axis]
    distance = (indices if rng.random() < 0.5 else shape[axis] - 1 - indices) / text_height
    width = rng.uniform(0.4, MAX_BORDER_WIDTH - 1)
    noise = degrade.sample_smooth_noise(rng, shape, text_height * rng.uniform(1, 15))
    width_jitter = noise * rng.uniform(0, 0.25)
    alpha = (width + width_jitter - distance) * np.exp(rng.uniform(0, 3))
    return alpha, distance < width + 1


def _apply_degradations(
    clean: np.ndarray, target: np.ndarray, rng: np.random.Generator, text_height: float
) -> tuple[np.ndarray, np.ndarray]:
    """Apply the degradations that ``denoise`` and ``binarize`` remove; return image and target."""
    border_alpha = None
    if rng.random() < 0.15:
        border_alpha, margin_mask = _sample_scanner_border(rng, clean.shape, text_height)
        clean = np.where(margin_mask[..., None], np.uint8(255), clean)
        target = np.where(margin_mask[..., None], np.uint8(255), target)
    degradations = (
        (degrade.fade_foreground, 0.15),
        (partial(degrade.add_bleed_through, verso=clean), 0.35),
        (degrade.add_stains, 0.45),
        (degrade.add_creases, 0.3),
        (degrade.add_paper_texture, 0.5),
        (degrade.add_shadow, 0.35),
        (degrade.add_speckles, 0.3),
    )
    image = apply_random_subset(degradations, clean, rng, text_height)
    if border_alpha is not None:
        border_color = np.full(3, rng.uniform(0, 70))
        image = degrade.blend_overlay(image, border_alpha, border_color, opaque=True)
    return degrade.add_grain(image, rng, 30 * rng.random() ** 2), target


def _simulate_scan(image: np.ndarray, seed: int, noise_std: float) -> np.ndarray:
    blurred = cv2.GaussianBlur(image, (3, 3), 0.6)
    return degrade.add_grain(blurred, np.random.default_rng(seed), noise_std)


def degrade_page(
    clean: np.ndarray,
    mode: str,
    rng: np.random.Generator,
    text_height: float,
    overlay_generator: OverlayGenerator,
    is_identity: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Make a training pair from a clean page.

    Args:
        clean: RGB uint8, shape ``(height, width, 3)``.
        mode: The enhancement mode, one of ``MODES``.
        rng: The random generator.
        text_height: In pixels. All degradations scale with it.
        overlay_generator: Adds the watermarks and seals.
        is_identity: Omit the degradation that ``mode`` removes, so that a model learns to
            preserve clean input.

    Returns:
        The degraded image and the target, both with the shape and dtype of ``clean``.
    """
    if mode == 'binarize':
        target = _binarize_clean_page(clean, text_height)
        image = apply_random_subset([(degrade.apply_blur, 0.4)], clean, rng, 0.7 * text_height)
    else:
        degradations = () if mode == 'denoise' else _PRESERVED_DEGRADATIONS
        target = apply_random_subset(degradations, clean, rng, text_height)
        image = target
    if is_identity:
        return image, target
    if mode == 'deblur':
        image = degrade.apply_lens_blur(image, rng, text_height)
        image = degrade.add_grain(image, rng, 5 * rng.random() ** 2)
    elif mode in ('watermark', 'seal'):
        if mode == 'watermark':
            image = overlay_generator.add_watermark(image, rng, text_height)
        else:
            image = overlay_generator.add_seals(image, rng, text_height)
        if rng.random() < 0.4:  # A scan of the marked page: both images get the same noise.
            seed = int(rng.integers(1 << 31))
            noise_std = rng.uniform(0, 5)
            image = _simulate_scan(image, seed, noise_std)
            target = _simulate_scan(target, seed, noise_std)
    else:
        image, target = _apply_degradations(image, target, rng, text_height)
    if rng.random() < (0.2 if mode == 'deblur' else 0.35):
        image = degrade.apply_jpeg_compression(image, rng, text_height)
    return image, target
