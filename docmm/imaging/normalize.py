"""Normalizes an image of text: a light foreground on black, deskewed, at one text height.

A small network then need not learn colors, resolutions or skew.
"""

import cv2
import numpy as np

from . import affine

MAX_SKEW = 6.0
"""The largest skew that is searched, in degrees."""

MAX_PIXELS = 12_000_000
"""A normalized image is downscaled to at most this many pixels."""

TEXT_HEIGHT = 5.6
"""The default text height of a normalized table, in pixels."""

MARGIN = 8
"""The padding around a normalized image, in pixels."""

_MIN_CONTRAST = 40  # gray levels; limits the gain of a faint foreground


def _compute_quantiles(gray: np.ndarray, fractions: tuple[float, ...]) -> list[int]:
    counts = cv2.calcHist([gray], [0], None, [256], [0, 256]).ravel().cumsum(dtype=float)
    return np.searchsorted(counts, np.multiply(fractions, counts[-1])).tolist()


def _is_blank(gray: np.ndarray) -> bool:
    """Whether no detail differs from its local background, after the noise is smoothed."""
    detail = cv2.absdiff(cv2.blur(gray, (3, 3)), cv2.blur(gray, (21, 21)))
    return bool(np.count_nonzero(detail > 12) < 20)


def extract_foreground(image: np.ndarray) -> np.ndarray:
    """Separate text from its background, whatever their polarity.

    Args:
        image: A uint8 image, RGB or grayscale.

    Returns:
        Shape ``(height, width)``, uint8: 0 for the background, 255 for the strongest foreground.
    """
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    darkest, dark, median, light, lightest = _compute_quantiles(gray, (0.001, 0.1, 0.5, 0.9, 0.999))
    if lightest - darkest < 100 and _is_blank(gray):
        return np.zeros_like(gray)
    # Most pixels are background, so the foreground is the longer tail of the histogram.
    if lightest - median > median - darkest:
        lookup_table = (np.arange(256) - dark) / max(lightest - dark, _MIN_CONTRAST)
    else:
        lookup_table = (light - np.arange(256)) / max(light - darkest, _MIN_CONTRAST)
    return cv2.LUT(gray, np.rint(lookup_table.clip(0, 1) * 255).astype(np.uint8))


def _compute_local_contrast(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an RGB page at up to two million pixels, and its gray level minus the local median."""
    scale = min(1.0, (2_000_000 / (image.shape[0] * image.shape[1])) ** 0.5)
    downscaled = image
    if min(image.shape[:2]) * scale > 8:
        downscaled = cv2.resize(image, None, fx=scale, fy=scale)
    gray = cv2.cvtColor(downscaled, cv2.COLOR_RGB2GRAY)
    return downscaled, gray.astype(np.float32) - cv2.medianBlur(gray, 31)


def has_light_foreground(image: np.ndarray) -> bool:
    """Distinguish light text on a dark background from dark text on an underexposed page.

    Args:
        image: An RGB page.

    Returns:
        Whether the text is lighter than its background.
    """
    if np.median(image[::8, ::8].mean(2)) >= 128:
        return False
    # The foreground is the minority, so the sign of the contrast's skewness is its polarity.
    contrast = _compute_local_contrast(image)[1]
    return bool(np.mean(contrast * contrast * contrast) >= 0)


def normalize_contrast(image: np.ndarray) -> np.ndarray:
    """Bring a page to dark text on a light gray background, at a fixed contrast.

    A network that sees only one tile can then distinguish faint text from bleed-through.

    Args:
        image: An RGB page.

    Returns:
        An RGB page of the same size.
    """
    image = 255 - image if has_light_foreground(image) else image
    downscaled, contrast = _compute_local_contrast(image)
    background = np.median(downscaled[::4, ::4], (0, 1)).clip(60)
    text_contrast = np.quantile(-contrast[::2, ::2], 0.997) / background.mean()
    darkness = 1 - np.arange(256)[:, None] / background
    lookup_table = 215 - darkness * 170 / np.clip(text_contrast, 0.3, 0.8)
    return cv2.LUT(image, np.rint(lookup_table.clip(0, 255)).astype(np.uint8)[None])


def _measure_components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the width, height and area of each 8-connected component of a uint8 ``mask``.

    OpenCV's statistics visit every pixel. On a page, reducing over the runs takes a third as long.
    """
    is_kept_row = mask.max(1) > 0
    is_kept_row[1:] |= is_kept_row[:-1].copy()  # One blank row still separates components.
    padded = np.pad(mask[is_kept_row], 1)
    label_count, labels = cv2.connectedComponents(padded)
    pixels = padded.ravel()
    starts, stops = (np.flatnonzero(pixels[1:] != pixels[:-1]) + 1).reshape(-1, 2).T
    run_labels = labels.ravel()[starts] - 1
    rows, columns = np.divmod(starts, padded.shape[1])

    def compute_extent(first: np.ndarray, stop: np.ndarray) -> np.ndarray:
        minimum = np.full(label_count - 1, pixels.size)
        maximum = np.zeros(label_count - 1, int)
        np.minimum.at(minimum, run_labels, first)
        np.maximum.at(maximum, run_labels, stop)
        return maximum - minimum

    lengths = stops - starts
    areas = np.bincount(run_labels, lengths, label_count - 1)
    return compute_extent(columns, columns + lengths), compute_extent(rows, rows + 1), areas


def estimate_text_height(foreground: np.ndarray) -> float | None:
    """Estimate the typical height of a tall letter or a digit.

    Args:
        foreground: The result of :func:`extract_foreground`.

    Returns:
        The height in pixels, or None if no connected component resembles a character.
    """
    (background,) = _compute_quantiles(foreground, (0.5,))
    _, mask = cv2.threshold(foreground, background + (255 - background) / 3, 255, cv2.THRESH_BINARY)
    width, height, area = _measure_components(mask)
    # Exclude dots, ruling lines and frames.
    is_character = (height >= 3) & (width < 15 * height) & (height < 12 * width)
    heights = np.sort(height[is_character & (area > 0.12 * width * height)])
    if not len(heights):
        return None
    # Weighting by height suppresses speckles, and the cap keeps one figure from dominating.
    weights = np.minimum(heights, 2 * heights[len(heights) * 9 // 10]).cumsum()
    indices = np.searchsorted(weights, np.linspace(0.45, 0.85, 17) * weights[-1])
    return float(heights[indices].mean())


def estimate_foreground_skew(foreground: np.ndarray) -> float:
    """Find the shear at which the row projection profile changes most sharply between rows.

    Args:
        foreground: The result of :func:`extract_foreground`.

    Returns:
        The counterclockwise rotation in degrees that makes the text lines horizontal.
    """
    height, width = foreground.shape
    strip_count = min(width // 16, 32)
    if strip_count < 3 or height < 8:
        return 0.0
    strips = cv2.resize(
        foreground.astype(np.float32), (strip_count, height), interpolation=cv2.INTER_AREA
    )
    length = cv2.getOptimalDFTSize(height + int(width * np.tan(np.radians(MAX_SKEW))))
    # In the frequency domain a subpixel shift causes no blur, so no angle is favored.
    frequencies = np.fft.rfftfreq(length)[1 : length // 3, None]
    spectra = np.fft.rfft(np.diff(strips, axis=0), length, axis=0)[1 : length // 3]
    phases = 2 * np.pi * frequencies * (np.arange(strip_count) + 0.5) * width / strip_count

    def compute_sharpness(first_slope: float, slope_step: float, slope_count: int) -> np.ndarray:
        sheared = (spectra * np.exp(1j * phases * first_slope)).astype(np.complex64)
        phase_step = np.exp(1j * phases * slope_step).astype(np.complex64)
        sharpness = np.empty(slope_count)
        for index in range(slope_count):
            profile = sheared.sum(1)
            sharpness[index] = np.vdot(profile, profile).real
            sheared *= phase_step
        return sharpness

    step = max(3 / width, 0.001)  # a difference of three pixels over the width
    max_steps = int(np.tan(np.radians(MAX_SKEW)) / step) + 1
    coarse = compute_sharpness(-max_steps * step, step, 2 * max_steps + 1)
    start = (int(coarse.argmax()) - max_steps - 0.75) * step
    fine = compute_sharpness(start, step / 8, 13)
    slope = start + int(fine.argmax()) * step / 8
    if abs(slope) * width < 1.5 or fine.max() <= 1.05 * coarse[max_steps]:
        return 0.0
    return float(np.degrees(np.arctan(slope)))


def estimate_image_skew(image: np.ndarray) -> float:
    """Return :func:`estimate_foreground_skew` of an RGB or grayscale ``image`` of any size."""
    scale = min(1.0, (500_000 / (image.shape[0] * image.shape[1])) ** 0.5)
    return estimate_foreground_skew(affine.resize_image(extract_foreground(image), scale, scale)[0])


def normalize_image(
    image: np.ndarray,
    height: float,
    stretch: tuple[float, float] = (1, 1),
    long_side: tuple[float, float] = (0, np.inf),
) -> tuple[np.ndarray, np.ndarray]:
    """Extract the foreground, scale it by its text height, deskew it and pad it.

    Args:
        image: A uint8 image, RGB or grayscale.
        height: The target of :func:`estimate_text_height`, in pixels.
        stretch: Additional scale factors ``(x, y)``, for augmentation.
        long_side: The minimum and maximum of the result's long side, which override ``height``.

    Returns:
        The uint8 result of shape ``(height, width)``, and the matrix into it.
    """
    foreground = extract_foreground(image)
    min_scale, max_scale = np.divide(long_side, max(foreground.shape))
    scale = np.clip(height / (estimate_text_height(foreground) or height), min_scale, max_scale)
    scale = min(scale, (MAX_PIXELS / foreground.size) ** 0.5)
    scale_x = scale * stretch[0]
    scale_y = scale * stretch[1]
    resized, matrix = affine.resize_image(foreground, scale_x, scale_y)
    if angle := estimate_foreground_skew(resized):
        # Rotation blurs, so it runs at up to twice the final size.
        rotation_scale = min(max(1, 1.5 * scale), 2 * scale)
        enlarged, matrix = affine.resize_image(foreground, rotation_scale, rotation_scale)
        deskewed, rotation_matrix = affine.rotate_image(enlarged, angle, 0)
        resized, resize_matrix = affine.resize_image(
            deskewed, scale_x / matrix[0, 0], scale_y / matrix[1, 1]
        )
        matrix = affine.compose_matrices(matrix, rotation_matrix, resize_matrix)
    # Downscaling makes thin strokes faint.
    gain = 255 / max(_compute_quantiles(resized, (0.999,))[0], 128)
    padded = np.pad(cv2.convertScaleAbs(resized, alpha=gain), MARGIN)
    return padded, affine.compose_matrices(matrix, affine.make_scale_matrix(1, 1, (MARGIN, MARGIN)))
