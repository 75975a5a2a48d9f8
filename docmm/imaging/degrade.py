"""Image degradations that simulate printing, scanning and compression."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from . import affine

type Degradation = Callable[[np.ndarray, np.random.Generator, float], np.ndarray]
"""Maps a uint8 image, a random generator and the text height in pixels to a degraded image."""

_KERNEL_SUPERSAMPLING = 4  # A blur kernel is rasterized at this scale, then downsampled.
_MOTION_STEP_COUNT = 48


def sample_smooth_noise(
    rng: np.random.Generator, shape: tuple[int, ...], wavelength: float
) -> np.ndarray:
    """Sample spatially correlated noise with a standard deviation of about 1.

    Args:
        rng: The random generator.
        shape: Begins with ``(height, width)``. Other dimensions are ignored.
        wavelength: The feature size in pixels.

    Returns:
        A float32 array of shape ``(height, width)``.
    """
    grid = rng.standard_normal([int(side / wavelength) + 5 for side in shape[:2]], np.float32)
    offset = tuple(-wavelength * rng.uniform(1, 2, 2))
    matrix = affine.make_scale_matrix(wavelength, wavelength, offset)
    return cv2.warpAffine(grid, matrix, shape[1::-1], flags=cv2.INTER_CUBIC)


def blend_overlay(
    image: np.ndarray, alpha: np.ndarray, color: np.ndarray, opaque: bool = False
) -> np.ndarray:
    """Composite a solid color over an image.

    Args:
        image: RGB uint8, shape ``(height, width, 3)``.
        alpha: The opacity, shape ``(height, width)``. It is clipped to [0, 1].
        color: RGB in [0, 255], shape ``(3,)``.
        opaque: Use normal blending, which also lightens dark text. The default is multiply
            blending, which only darkens.

    Returns:
        A uint8 image of the same shape.
    """
    pixels = image.astype(np.float32)
    color = color.astype(np.float32)
    overlay = color if opaque else pixels * (color / 255)
    return cv2.convertScaleAbs(pixels + (overlay - pixels) * alpha.clip(0, 1)[..., None])


def _sample_stain_color(rng: np.random.Generator) -> np.ndarray:
    """Sample an RGB color between gray and sepia."""
    return rng.uniform(10, 90) + rng.random() * rng.uniform((60, 30, -10), (90, 50, 10))


def add_paper_texture(
    image: np.ndarray, rng: np.random.Generator, text_height: float
) -> np.ndarray:
    """Map white to a gray or yellowed paper color, and black to a dark gray.

    Args:
        image: RGB uint8, shape ``(height, width, 3)``.
        rng: The random generator.
        text_height: Unused; part of the :data:`Degradation` signature.

    Returns:
        A uint8 image of the same shape.
    """
    white = rng.uniform(190, 255) - rng.random() * rng.uniform(0, (10, 20, 60))
    black = rng.uniform(0, 60) + rng.uniform(0, 15, 3)
    return cv2.transform(image, np.column_stack([np.diag((white - black) / 255), black]))


def fade_foreground(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Lighten the foreground in patches.

    Args:
        image: RGB uint8, shape ``(height, width, 3)``.
        rng: The random generator.
        text_height: In pixels.

    Returns:
        A uint8 image of the same shape.
    """
    mean_alpha = rng.uniform(0.1, 0.4)
    noise = sample_smooth_noise(rng, image.shape, text_height * rng.uniform(0.5, 8))
    alpha = (mean_alpha + 0.15 * noise).clip(0, 0.65)
    return blend_overlay(image, alpha, np.full(3, 255), opaque=True)


def add_stains(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Add dried liquid stains with darker edges.

    Args:
        image: RGB uint8, shape ``(height, width, 3)``.
        rng: The random generator.
        text_height: In pixels.

    Returns:
        A uint8 image of the same shape.
    """
    wavelength = text_height * np.exp(rng.uniform(0.3, 2.5))
    coarse_noise = sample_smooth_noise(rng, image.shape, wavelength)
    fine_noise = sample_smooth_noise(rng, image.shape, wavelength / 5)
    depth = coarse_noise + 0.2 * fine_noise
    depth -= rng.uniform(0, 1.2)
    interior = (depth * np.exp(rng.uniform(0, 3))).clip(0, 1)
    edges = np.exp(-np.square(depth * rng.uniform(6, 20))) * rng.uniform(-0.3, 0.5)
    alpha = interior * rng.uniform(0.15, 0.7) + edges.clip(0)
    return blend_overlay(image, alpha, _sample_stain_color(rng))


def add_creases(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Add the shading and the fibers of crumpled paper.

    Args:
        image: RGB uint8, shape ``(height, width, 3)``.
        rng: The random generator.
        text_height: In pixels.

    Returns:
        A uint8 image of the same shape.
    """
    ridges = np.abs(sample_smooth_noise(rng, image.shape, text_height * rng.uniform(2, 8)))
    slope = cv2.Sobel(ridges, -1, *rng.permutation(2).tolist())
    fibers = sample_smooth_noise(rng, image.shape, rng.uniform(1, 4)) * rng.uniform(0, 0.06)
    alpha = 0.12 + slope * (rng.uniform(0, 0.1) / (slope.std() + 1e-6)) + fibers
    return blend_overlay(image, alpha, np.zeros(3))


def add_shadow(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Add a cast shadow with a hard or a soft edge.

    Args:
        image: RGB uint8, shape ``(height, width, 3)``.
        rng: The random generator.
        text_height: In pixels.

    Returns:
        A uint8 image of the same shape.
    """
    noise = sample_smooth_noise(rng, image.shape, text_height * rng.uniform(10, 40))
    edge_sharpness = np.exp(rng.uniform(0, 4))
    alpha = (0.5 + noise * edge_sharpness).clip(0, 1) * rng.uniform(0.2, 0.65)
    return blend_overlay(image, alpha, rng.uniform(0, 25, 3))


def add_bleed_through(
    image: np.ndarray, rng: np.random.Generator, text_height: float, verso: np.ndarray
) -> np.ndarray:
    """Add the mirrored, blurred foreground of the reverse side of the sheet.

    Args:
        image: RGB uint8, shape ``(height, width, 3)``.
        rng: The random generator.
        text_height: In pixels.
        verso: A clean RGB page of the same shape.

    Returns:
        A uint8 image of the same shape.
    """
    mirrored = 1 - cv2.cvtColor(verso, cv2.COLOR_RGB2GRAY)[:, ::-1].astype(np.float32) / 255
    shifted = np.roll(mirrored, rng.integers(mirrored.shape).tolist(), (0, 1))
    foreground = cv2.GaussianBlur(shifted, (0, 0), max(0.5, text_height * rng.uniform(0.02, 0.1)))
    noise_std = rng.uniform(0, 0.35)
    noise = sample_smooth_noise(rng, image.shape, text_height * rng.uniform(0.3, 4))
    alpha = (foreground * (1 + noise_std * noise) * rng.uniform(0.15, 0.7)).clip(0, 0.7)
    return blend_overlay(image, alpha, _sample_stain_color(rng))


def apply_lens_blur(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Apply defocus blur, motion blur along a curved path, or both.

    Args:
        image: Grayscale or RGB uint8, shape ``(height, width)`` or ``(height, width, 3)``.
        rng: The random generator.
        text_height: In pixels.

    Returns:
        A uint8 image of the same shape.
    """
    blur_type = rng.integers(3)  # defocus, motion, both
    radius = text_height * (rng.uniform(0.06, 0.25), 0.02, rng.uniform(0.04, 0.17))[blur_type]
    path_length = text_height * (0, rng.uniform(0.2, 0.85), rng.uniform(0.15, 0.65))[blur_type]
    initial_angle = rng.uniform(0, 2 * np.pi)
    angles = initial_angle + np.cumsum(rng.normal(0, rng.uniform(0, 0.35), _MOTION_STEP_COUNT))
    directions = np.stack([np.cos(angles), np.sin(angles)])
    path = np.cumsum(directions, 1) * path_length / _MOTION_STEP_COUNT
    path -= path.mean(1, keepdims=True)

    kernel_size = 2 * int(np.abs(path).max() + radius + 2) + 1
    bounds = np.array([(-kernel_size / 2, kernel_size / 2)] * 2)
    histogram = np.histogram2d(path[0], path[1], kernel_size * _KERNEL_SUPERSAMPLING, bounds)[0]
    diameter = 2 * round(radius * _KERNEL_SUPERSAMPLING) + 1
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter)).astype(np.float32)
    kernel: np.ndarray = histogram.astype(np.float32)
    kernel = cv2.filter2D(kernel, -1, disk, borderType=cv2.BORDER_CONSTANT)
    kernel = cv2.resize(kernel, (kernel_size, kernel_size), interpolation=cv2.INTER_AREA)
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def add_grain(image: np.ndarray, rng: np.random.Generator, noise_std: float) -> np.ndarray:
    """Add sensor noise: luminance or color, white or spatially correlated.

    Args:
        image: RGB uint8, shape ``(height, width, 3)``.
        rng: The random generator.
        noise_std: The standard deviation in gray levels.

    Returns:
        A uint8 image of the same shape.
    """
    channel_count = rng.choice((1, 1, 3))
    noise: np.ndarray = rng.standard_normal((*image.shape[:2], channel_count), np.float32)
    if rng.random() < 0.4:
        noise[:] = np.atleast_3d(2 * cv2.GaussianBlur(noise, (0, 0), 0.7))
    return cv2.convertScaleAbs((image + noise * noise_std).clip(0))


def add_speckles(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Add salt-and-pepper noise, or photocopier dust.

    Args:
        image: RGB uint8, shape ``(height, width, 3)``.
        rng: The random generator.
        text_height: In pixels.

    Returns:
        A uint8 image of the same shape.
    """
    uniform_noise = rng.random(image.shape[:2], np.float32)
    density = 10 ** rng.uniform(-3.3, -1.3)
    mask: np.ndarray = (uniform_noise < density).astype(np.float32)
    if rng.random() < 0.5:
        image = blend_overlay(image, mask[::-1], np.full(3, 255), opaque=True)
    elif text_height > 14:
        mask = cv2.dilate(mask * (rng.random(mask.shape) < 0.25), np.ones((2, 2), np.uint8))
    return blend_overlay(image, mask * rng.uniform(0.5, 1), np.zeros(3))


def apply_blur(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Apply a Gaussian blur.

    Args:
        image: Grayscale or RGB uint8, shape ``(height, width)`` or ``(height, width, 3)``.
        rng: The random generator.
        text_height: In pixels.

    Returns:
        A uint8 image of the same shape.
    """
    return cv2.GaussianBlur(image, (0, 0), text_height * rng.uniform(0.04, 0.1))


def apply_resampling(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Downsample to a text height of 4.5 to 7 pixels, then upsample to the original size.

    Args:
        image: Grayscale or RGB uint8, shape ``(height, width)`` or ``(height, width, 3)``.
        rng: The random generator.
        text_height: In pixels.

    Returns:
        A uint8 image of the same shape.
    """
    scale = min(1.0, rng.uniform(4.5, 7) / text_height)
    downsampled, _ = affine.resize_image(image, scale, scale)
    return cv2.resize(downsampled, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def change_stroke_width(
    image: np.ndarray, rng: np.random.Generator, text_height: float
) -> np.ndarray:
    """Apply a random gamma curve, which makes antialiased strokes thicker or thinner.

    Args:
        image: Grayscale or RGB uint8, shape ``(height, width)`` or ``(height, width, 3)``.
        rng: The random generator.
        text_height: Unused; part of the :data:`Degradation` signature.

    Returns:
        A uint8 image of the same shape.
    """
    curve = (np.arange(256) / 255) ** np.exp(rng.uniform(-0.5, 0.7))
    return cv2.LUT(image, np.rint(curve * 255).astype(np.uint8))


def add_shading(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Apply uneven illumination.

    Args:
        image: Grayscale or RGB uint8, shape ``(height, width)`` or ``(height, width, 3)``.
        rng: The random generator.
        text_height: Unused; part of the :data:`Degradation` signature.

    Returns:
        A uint8 image of the same shape.
    """
    coarse_gain = rng.uniform(rng.uniform(0.7, 0.95), 1, (3, 3)).astype(np.float32)
    gain = cv2.resize(coarse_gain, image.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return (image * gain.reshape(gain.shape + (1,) * (image.ndim - 2))).astype(np.uint8)


def add_noise(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Add weak Gaussian noise and sparse dark pixels.

    Args:
        image: Grayscale or RGB uint8, shape ``(height, width)`` or ``(height, width, 3)``.
        rng: The random generator.
        text_height: Unused; part of the :data:`Degradation` signature.

    Returns:
        A uint8 image of the same shape.
    """
    noise: np.ndarray = rng.standard_normal(image.shape[:2], np.float32) * rng.uniform(2, 9)
    dust_indices = rng.integers(0, noise.size, int(noise.size * rng.uniform(0, 3e-4)))
    noise.flat[dust_indices] = -rng.uniform(60, 200, len(dust_indices))
    noisy = image + noise.reshape(noise.shape + (1,) * (image.ndim - 2))
    return noisy.clip(0, 255).astype(np.uint8)


def apply_jpeg_compression(
    image: np.ndarray, rng: np.random.Generator, text_height: float
) -> np.ndarray:
    """Encode and decode as JPEG, at a quality of 35 to 89.

    Args:
        image: Grayscale or RGB uint8, shape ``(height, width)`` or ``(height, width, 3)``.
        rng: The random generator.
        text_height: Unused; part of the :data:`Degradation` signature.

    Returns:
        A uint8 image of the same shape.
    """
    _, encoded = cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))


_SCAN_DEGRADATIONS = (
    (change_stroke_width, 0.6),
    (apply_blur, 0.3),
    (apply_resampling, 0.4),
    (add_shading, 0.25),
    (add_noise, 0.3),
    (apply_jpeg_compression, 0.4),
)


def apply_random_subset(
    degradations: Iterable[tuple[Degradation, float]],
    image: np.ndarray,
    rng: np.random.Generator,
    text_height: float,
) -> np.ndarray:
    """Apply each degradation, in order, with its probability.

    Args:
        degradations: Pairs of a degradation and its probability.
        image: A uint8 image. It must be RGB if a degradation requires that.
        rng: The random generator.
        text_height: In pixels.

    Returns:
        A uint8 image of the same shape.
    """
    for degradation, probability in degradations:
        if rng.random() < probability:
            image = degradation(image, rng, text_height)
    return image


def degrade_image(image: np.ndarray, rng: np.random.Generator, text_height: float) -> np.ndarray:
    """Apply the mild degradations of a typical scan. The geometry does not change.

    Args:
        image: Grayscale or RGB uint8, shape ``(height, width)`` or ``(height, width, 3)``.
        rng: The random generator.
        text_height: In pixels. It bounds the degradation, so that the text stays legible.

    Returns:
        A uint8 image of the same shape.
    """
    return apply_random_subset(_SCAN_DEGRADATIONS, image, rng, text_height)
