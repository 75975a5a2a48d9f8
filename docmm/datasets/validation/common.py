"""Validation of the boxes in the labels of any task."""

import math
from typing import Any

type ImageSize = tuple[int, int]
"""``(width, height)`` in pixels."""


def is_finite_number(value: Any) -> bool:
    """Test whether a value is a valid coordinate.

    Args:
        value: Any value.

    Returns:
        Whether it is a finite Python int or float. A bool is neither.
    """
    return type(value) in (int, float) and abs(value) < math.inf


def validate_box(box: Any, field: str, image_size: ImageSize) -> list[str]:
    """Validate a box.

    Args:
        box: Expected to be ``[x1, y1, x2, y2]`` in pixels, with its center inside the image.
        field: The path of ``box`` in the label.
        image_size: The size of the image.

    Returns:
        At most one error message.
    """
    if not (isinstance(box, list | tuple) and len(box) == 4 and all(map(is_finite_number, box))):
        return [f'{field}: expected four numbers [x1, y1, x2, y2], got {box!r:.60}']
    x1, y1, x2, y2 = box
    width, height = image_size
    if x2 < x1 or y2 < y1:
        return [f'{field}: {box} has x2 < x1 or y2 < y1; expected corners, not a width and height']
    if not (0 <= x1 + x2 <= 2 * width and 0 <= y1 + y2 <= 2 * height):
        return [f'{field}: the center of {box} is outside the {width}x{height} image']
    if max(box) <= 1 and x2 > x1 and min(image_size) > 8:
        return [f'{field}: {box} appears to be in normalized coordinates; expected pixels']
    return []


def validate_boxed_items(
    items: Any, field: str, key: str, value_type: type, image_size: ImageSize
) -> list[str]:
    """Validate a list of objects that have a ``bbox`` and one other required key.

    Args:
        items: Expected to be a list of dicts.
        field: The path of ``items`` in the label.
        key: The other required key.
        value_type: The expected type of its value.
        image_size: The size of the image.

    Returns:
        The error messages.
    """
    if not isinstance(items, list):
        return [f'{field}: expected a list, got {items!r:.40}']
    errors = []
    for index, item in enumerate(items):
        value = item.get(key) if isinstance(item, dict) else None
        if isinstance(value, value_type):
            errors += validate_box(item.get('bbox'), f'{field}[{index}].bbox', image_size)
        else:
            errors.append(
                f'{field}[{index}].{key}: expected a {value_type.__name__}, got {value!r:.40}'
            )
    return errors
