"""The adapter for the ``tesseract`` executable on ``PATH``."""

import io
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from docmm.errors import InputError, NotFoundError
from docmm.imaging import affine
from docmm.io.files import encode_png
from docmm.structures import Word

_LINE_HEIGHT = 44  # Lines are resized to this many pixels.


def _find_executable() -> str:
    if not (path := shutil.which('tesseract')):
        raise NotFoundError('tesseract is not on PATH; the Debian package is tesseract-ocr')
    return path


def _run_tesseract(encoded_image: bytes, *options: str) -> str:
    process = subprocess.run(
        [_find_executable(), 'stdin', 'stdout', *options],
        input=encoded_image,
        capture_output=True,
        env=os.environ | {'OMP_THREAD_LIMIT': '1'},  # Tesseract is slower with several threads.
    )
    if process.returncode:
        cause = process.stderr.decode(errors='replace').partition('\n')[0]
        # The status does not distinguish a bad image from a missing language, hence the base class.
        raise InputError(f'tesseract failed with status {process.returncode}: {cause}')
    return process.stdout.decode()


def recognize_page(image: np.ndarray) -> str:
    """Recognize a single-column page of English text.

    Args:
        image: uint8 grayscale ``(H, W)`` or RGB ``(H, W, 3)``.

    Returns:
        The text.

    Raises:
        InputError: Tesseract is not installed, or it fails.
    """
    return _run_tesseract(encode_png(image), '--psm', '6')


def _iter_words(encoded_image: bytes, *options: str) -> Iterator[tuple[int, Word]]:
    """Yield ``(page_index, word)`` from Tesseract's TSV output."""
    # The argument `tsv` names a config file that sets this variable. TESSDATA_PREFIX may lack it.
    output = _run_tesseract(encoded_image, *options, '-c', 'tessedit_create_tsv=1')
    for row in output.splitlines()[1:]:
        _, page_number, *_, left, top, width, height, confidence, text = row.split('\t')
        if text.strip():
            x1 = int(left)
            y1 = int(top)
            box = (x1, y1, x1 + int(width), y1 + int(height))
            yield int(page_number) - 1, Word.from_box(box, text, float(confidence) / 100)


def find_words(image: np.ndarray) -> list[Word]:
    """Detect and recognize English words, with Tesseract's default settings.

    Args:
        image: uint8 grayscale ``(H, W)`` or RGB ``(H, W, 3)``.

    Returns:
        The words, in pixels of ``image``.

    Raises:
        InputError: Tesseract is not installed, or it fails.
    """
    return [word for _, word in _iter_words(encode_png(image))]


class TesseractRecognizer:
    """A ``TextRecognizer`` that sends all lines to one process, as the pages of a TIFF file.

    Args:
        languages: Tesseract's language codes, joined by ``+``.

    Raises:
        NotFoundError: Tesseract is not installed.
    """

    def __init__(self, languages: str = 'eng') -> None:
        _find_executable()
        self.languages = languages

    def __call__(self, lines: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        if not lines:
            return []
        pages = []
        for line in lines:
            scale = _LINE_HEIGHT / len(line)
            resized, _ = affine.resize_image(line, scale, scale)
            pages.append(Image.fromarray(np.pad(resized, 8, constant_values=255)))
        stream = io.BytesIO()
        pages[0].save(stream, 'TIFF', save_all=True, append_images=pages[1:], dpi=(300, 300))
        line_words: list[list[Word]] = [[] for _ in lines]
        for index, word in _iter_words(stream.getvalue(), '-l', self.languages, '--psm', '7'):
            line_words[index].append(word)
        results = []
        for words in line_words:
            mean_score = sum(word.score for word in words) / max(len(words), 1)
            results.append((' '.join(word.text for word in words), mean_score))
        return results
