"""The protocol of text line recognizers."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

type TextRecognizer = Callable[[Sequence[np.ndarray]], list[tuple[str, float]]]
"""Maps line images (uint8 grayscale, shape ``(H, W)``, dark on white) to ``(text, score)``."""
