"""The adapter for the PaddleOCR recognition model in RapidOCR, without its text detector."""

import importlib.util
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import onnxruntime

from docmm.errors import NotFoundError
from docmm.runtime.threads import get_cpu_count

_INPUT_HEIGHT = 48
_BLANK_WEIGHT = 0.15  # The model overpredicts the CTC blank at decimal points and superscripts.


@cache
def load_rapidocr_session(kind: Literal['cls', 'rec']) -> onnxruntime.InferenceSession:
    """Load a model that the ``rapidocr`` package bundles, once for each process.

    Args:
        kind: ``cls`` for the line classifier, or ``rec`` for the recognizer.

    Returns:
        A single-threaded session, which several threads may run at once.

    Raises:
        NotFoundError: The package or the model is not installed.
    """
    spec = importlib.util.find_spec('rapidocr')
    model_paths = []
    if spec and spec.origin:
        model_paths = sorted(Path(spec.origin).parent.glob(f'models/*_{kind}_*.onnx'))
    if not model_paths:
        name = 'line classifier' if kind == 'cls' else 'model'
        raise NotFoundError(f"RapidOCR's {name} is missing; run `pip install rapidocr`")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model_paths[0], options, ['CPUExecutionProvider'])


def _is_east_asian(symbol: str) -> bool:
    return any(unicodedata.east_asian_width(character) in 'WF' for character in symbol)


class RapidOCRRecognizer:
    """A ``TextRecognizer`` that runs each line at its own width, on one thread per line.

    RapidOCR itself would pad every line to 320 pixels.

    Raises:
        NotFoundError: The ``rapidocr`` package or its model is not installed.
    """

    def __init__(self) -> None:
        self.session = load_rapidocr_session('rec')
        characters = self.session.get_modelmeta().custom_metadata_map['character'].splitlines()
        self.symbols = ['', *characters, ' ']  # The CTC blank is first, and the space is last.
        self.western_indices = np.flatnonzero(
            [not _is_east_asian(symbol) for symbol in self.symbols]
        )

    def _decode_ctc(self, probabilities: np.ndarray, path: np.ndarray) -> tuple[str, float]:
        """Collapse ``path``, a symbol index per frame, to its text and mean probability."""
        frames = np.flatnonzero((path > 0) & (np.diff(path, prepend=0) != 0))
        text = ''.join(self.symbols[index] for index in path[frames])
        score = float(probabilities[frames, path[frames]].mean()) if len(frames) else 0.0
        return text.strip(), score

    def _recognize_line(self, line: np.ndarray) -> tuple[tuple[str, float], tuple[str, float]]:
        """Return the best result, and the best result without East Asian characters."""
        width = max(round(line.shape[1] * _INPUT_HEIGHT / len(line) / 8) * 8, 24)
        # Sharper interpolation causes ringing, and the model then drops small decimal points.
        resized = cv2.resize(line, (width, _INPUT_HEIGHT), interpolation=cv2.INTER_LINEAR)
        pixels = resized / np.float32(127.5) - 1
        inputs = {self.session.get_inputs()[0].name: np.tile(pixels, (1, 3, 1, 1))}
        probabilities = self.session.run(None, inputs)[0][0]
        probabilities[:, 0] *= _BLANK_WEIGHT
        western_path = self.western_indices[probabilities[:, self.western_indices].argmax(1)]
        return (
            self._decode_ctc(probabilities, probabilities.argmax(1)),
            self._decode_ctc(probabilities, western_path),
        )

    def __call__(self, lines: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        with ThreadPoolExecutor(min(get_cpu_count(), 16)) as pool:
            results = list(pool.map(self._recognize_line, lines))
        # An isolated dash or plus sign looks like a Chinese numeral, so East Asian characters are
        # allowed only if some line has at least two distinct ones, with a high score.
        has_east_asian_text = any(
            sum(map(_is_east_asian, set(text))) > 1 and score > 0.8 for (text, score), _ in results
        )
        return [best if has_east_asian_text else western for best, western in results]
