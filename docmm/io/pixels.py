"""Conversion of any bit depth and of transparency to opaque 8-bit RGB."""

import math

import cv2
import numpy as np
from PIL import Image

_LIGHT_LEVEL = 160  # A lighter foreground is more legible on black than on white.
_WHITE_LEVEL = 235  # A lighter foreground is invisible on white.
_SOLID_FILL_RATIO = 0.85  # of a component's bounding box; characters are sparser than bands


def scale_to_uint8(samples: np.ndarray) -> np.ndarray:
    """Scale samples by the bit depth that they use, since 16-bit files often hold 10 or 12 bits.

    Args:
        samples: Integer or floating-point intensities, of any shape.

    Returns:
        uint8 of the same shape.
    """
    values = samples.astype(np.float32)
    if samples.dtype.kind == 'f':
        np.nan_to_num(values, copy=False, posinf=0, neginf=0)
    if values.min() < -0.25 * values.max():  # Signed data, not the undershoot of a filter.
        values -= values.min()
    max_value = float(values.max())
    if samples.dtype.kind == 'f' and max_value < 128:
        white_level = max(max_value, 1)
    else:
        bit_depth = max(math.ceil(max_value).bit_length(), 1)
        # Isolated hot pixels must not darken the page. They remain distinct from its background.
        common_depth = int(np.quantile(values.ravel()[::17], 0.999, method='lower')).bit_length()
        if 8 <= common_depth < bit_depth - 2:
            bit_depth = common_depth + 1
        white_level = 2**bit_depth - 1
    values *= 255 / white_level
    return np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8)


def _choose_background(gray: np.ndarray, alpha: np.ndarray) -> tuple[str, np.ndarray | None]:
    """Return the background color, and a mask of the characters that it would hide, if any.

    Each connected component of the alpha channel that is shaped like a character has one vote.
    A band or a picture has none, since its content is visible on any background.
    """
    is_opaque = alpha > alpha.max() // 4
    _, labels, stats, _ = cv2.connectedComponentsWithStats(is_opaque.view(np.uint8))
    opaque_labels = labels[is_opaque]
    levels = gray[is_opaque]
    widths, heights, areas = stats[:, 2:].T

    def compute_fractions(is_selected: np.ndarray) -> np.ndarray:
        return np.bincount(opaque_labels[is_selected], minlength=len(areas)) / areas.clip(1)

    light_fractions = compute_fractions(levels > _LIGHT_LEVEL)
    is_character = areas < _SOLID_FILL_RATIO * widths * heights
    is_character[0] = False  # the transparent pixels
    light_count = np.count_nonzero(is_character & (light_fractions > 0.98))
    dark_count = np.count_nonzero(is_character & (light_fractions < 0.5))
    if not dark_count:
        is_light = light_count > 0 or (levels.size > 0 and levels.min() > _LIGHT_LEVEL)
        return ('black' if is_light else 'white'), None
    is_white = compute_fractions(levels > _WHITE_LEVEL) > 0.98
    if not (is_white & is_character).any():
        return 'white', None
    # Periods, hyphens and the letter l are solid, but no larger than other characters.
    is_hidden = is_white & (is_character | (areas <= areas[is_white & is_character].max()))
    with_edges = cv2.dilate(is_hidden[labels].view(np.uint8), np.ones((3, 3), np.uint8))
    return 'white', (with_edges > 0) & (gray > _WHITE_LEVEL)


def remove_transparency(image: Image.Image) -> Image.Image:
    """Composite an image on a background that keeps all its text visible.

    The background is white, or black if all text is light. If there is both dark and white text,
    the white text is inverted.

    Args:
        image: An 8-bit image with an alpha channel or a transparent color.

    Returns:
        An opaque image in mode RGB.
    """
    image = image if image.mode == 'RGBA' else image.convert('RGBA')
    alpha = image.getchannel('A')
    if alpha.getextrema()[0] == 255:
        return image.convert('RGB')
    color, is_hidden = _choose_background(np.asarray(image.convert('L')), np.asarray(alpha))
    if is_hidden is not None:
        pixels = np.array(image)
        pixels[is_hidden, :3] = 255 - pixels[is_hidden, :3]
        image = Image.fromarray(pixels)
    background = Image.new('RGB', image.size, color)
    background.paste(image, mask=alpha)
    return background


def convert_to_rgb(image: Image.Image, is_white_zero: bool = False) -> np.ndarray:
    """Convert an image in any of Pillow's modes.

    Args:
        image: The image, which is not modified.
        is_white_zero: Whether 0 is white. Pillow itself inverts data of up to 8 bits.

    Returns:
        uint8 RGB of shape ``(height, width, 3)``.
    """
    if image.mode.startswith('I') or image.mode == 'F':  # Pillow would clip these, not scale them.
        samples = np.asarray(image)
        transparent_value = image.info.get('transparency')
        gray = scale_to_uint8(samples)
        image = Image.fromarray(255 - gray if is_white_zero else gray)
        if transparent_value is not None:
            image.putalpha(Image.fromarray(samples != transparent_value))
    if image.has_transparency_data:
        image = remove_transparency(image)
    if image.mode in ('1', 'L'):
        gray = np.asarray(image if image.mode == 'L' else image.convert('L'))
        return cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
    return np.array(image if image.mode == 'RGB' else image.convert('RGB'))
