"""Validation of ``enhance`` labels."""

from typing import Any

from docmm.io.pages import read_image
from docmm.structures import MODES
from docmm.structures.labels import PairLabel

from .common import ImageSize

_MIN_BINARY_TARGET_MEAN = 100  # A darker target is probably inverted.


def validate_enhance_label(label: dict[str, Any], image_size: ImageSize) -> list[str]:
    """Validate an ``enhance`` label.

    Args:
        label: A serialized ``PairLabel``.
        image_size: The size of the input image.

    Returns:
        The error messages.

    Raises:
        InputError: The target cannot be decoded.
    """
    pair = PairLabel(**label)
    if pair.mode is None and pair.target is None:
        return []
    errors = []
    if pair.mode not in MODES:
        errors.append(f'mode: expected one of {", ".join(MODES)}, got {pair.mode!r:.40}')
    target = read_image(pair.target or b'')
    target_height, target_width = target.shape[:2]
    width, height = image_size
    if (target_width, target_height) != (width, height):
        errors.append(
            f'target: expected the image size {width}x{height}, got {target_width}x{target_height}'
        )
    elif pair.mode == 'binarize' and target.mean() < _MIN_BINARY_TARGET_MEAN:
        errors.append('target: mostly black; expected a black foreground on a white background')
    return errors
