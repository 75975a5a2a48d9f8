"""Validation of ``table-detection`` labels."""

from typing import Any

from .common import ImageSize, validate_boxed_items


def validate_table_detection_label(label: dict[str, Any], image_size: ImageSize) -> list[str]:
    """Validate a ``table-detection`` label.

    Args:
        label: Expected to have ``tables``, a list of dicts with ``bbox`` and ``rotated``.
        image_size: The size of the image.

    Returns:
        The error messages.
    """
    return validate_boxed_items(label.get('tables'), 'tables', 'rotated', bool, image_size)
