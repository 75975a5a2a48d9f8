"""The models that verify a page's orientation: RapidOCR's line classifier and its recognizer."""

from functools import cache

import cv2
import numpy as np

from .rapidocr import RapidOCRRecognizer, load_rapidocr_session

_INPUT_HEIGHT = 48
_MAX_INPUT_WIDTH = 192


@cache
def _load_recognizer() -> RapidOCRRecognizer:
    return RapidOCRRecognizer()


def classify_line(line: np.ndarray) -> float:
    """Classify a text line as upright or upside down. The model is loaded on first use.

    Args:
        line: uint8 grayscale of shape ``(height, width)``, dark on white.

    Returns:
        The log-odds that the line is upright.

    Raises:
        NotFoundError: The ``rapidocr`` package or its model is not installed.
    """
    session = load_rapidocr_session('cls')
    width = min(round(line.shape[1] * _INPUT_HEIGHT / len(line)), _MAX_INPUT_WIDTH)
    pixels = cv2.resize(line, (width, _INPUT_HEIGHT)) / np.float32(127.5) - 1
    inputs = {session.get_inputs()[0].name: np.tile(pixels, (1, 3, 1, 1))}
    upright, upside_down = np.log(session.run(None, inputs)[0][0] + 1e-6)
    return float(upright - upside_down)


def recognize_line(line: np.ndarray) -> tuple[str, float]:
    """Recognize a text line. The model is loaded on first use.

    Args:
        line: uint8 grayscale of shape ``(height, width)``, dark on white.

    Returns:
        The text and its score.

    Raises:
        NotFoundError: The ``rapidocr`` package or its model is not installed.
    """
    return _load_recognizer()([line])[0]
