"""Encoding of labeled images as the samples of a store."""

from typing import Any

import numpy as np

from docmm.structures.labels import Sample

from .files import encode_png


def encode_sample(name: str, pixels: np.ndarray, label: dict[str, Any]) -> Sample:
    """Encode an image as PNG, and attach its label.

    Args:
        name: The sample's name in messages and visualizations.
        pixels: A uint8 image of shape ``(height, width)``, or ``(height, width, 3)`` in RGB.
        label: The task's label as plain data.

    Returns:
        The sample.
    """
    return Sample(name, encode_png(pixels), pixels.shape[1], pixels.shape[0], label)
