"""Extraction of the words that a PDF page shows, from its text layer and its form fields."""

import cv2
import numpy as np
import pypdfium2 as pdfium

from docmm.structures import Word

from .pdf_annotations import hide_watermark_annotations
from .pdf_forms import read_form_words
from .pdf_glyphs import compute_pixel_matrix, read_glyphs
from .pdf_objects import PageRenderer
from .pdf_typography import compose_accents, convert_scripts, find_leaders
from .pdf_visibility import find_overlapping_pairs, select_visible_glyphs
from .pdf_words import group_words

_MIN_INK_RANGE = 30  # gray levels


def _has_foreground(word: Word, pixels: np.ndarray) -> bool:
    """Test whether the middle of a word's box is neither blank nor filled by a redaction bar."""
    box = np.array(word.bbox)
    inset = (box[2:] - box[:2]).min() * (0.25 if len(word.text) > 1 else 0.1)
    x1, y1, x2, y2 = (box + inset * np.array([1, 1, -1, -1])).round().clip(0).astype(int)
    region = pixels[y1:y2, x1:x2]
    if not region.size:
        return False
    gray = cv2.cvtColor(region, cv2.COLOR_RGB2GRAY)
    is_redacted = len(word.text) > 1 and (gray < 60).mean() > 0.85
    return bool(np.ptp(gray) > _MIN_INK_RANGE and not is_redacted)


def _remove_repeated_layers(words: list[Word]) -> list[Word]:
    """Remove the words of an OCR layer that overlap visible text or an earlier layer."""
    if all(word.source != 'ocr_layer' for word in words):
        return words
    boxes = np.array([word.bbox for word in words])
    is_kept = [True] * len(words)
    for first, second in find_overlapping_pairs(boxes).tolist():
        repeated = second if words[second].source == 'ocr_layer' else first
        if words[repeated].source == 'ocr_layer' and is_kept[first] and is_kept[second]:
            is_kept[repeated] = False
    return [word for word, keep in zip(words, is_kept, strict=True) if keep]


def read_words(page: pdfium.PdfPage, size: tuple[int, int], pixels: np.ndarray) -> list[Word]:
    """Read each word that a page shows, once.

    Whether a word's text matches its glyphs is not checked here; see
    :class:`docmm.processing.words.reader.WordReader`.

    Args:
        page: An open page.
        size: The ``(width, height)`` in pixels at which the page is rendered.
        pixels: The rendered page, uint8 RGB. Text watermarks are erased from it in place, so that
            later stages do not read them.

    Returns:
        The words in content order, in pixels of the rendered page. A polygon starts at the top
        left corner relative to the text, so its first edge follows the baseline. The score is 0 if
        the text is unreliable, as with a glyph that has no Unicode mapping, and otherwise 1. A
        leader is a word with an empty text.
    """
    matrix = compute_pixel_matrix(page, size)
    if pixels.flags.writeable and hide_watermark_annotations(page):
        pixels[:] = PageRenderer(page, size, matrix).render(size, [0, 0, *size])
    glyphs = read_glyphs(page, matrix)
    if len(glyphs):
        glyphs = select_visible_glyphs(PageRenderer(page, size, matrix), glyphs, pixels)
    words = []
    if len(glyphs):
        glyphs = compose_accents(glyphs)
        convert_scripts(glyphs)
        words = group_words(glyphs, find_leaders(glyphs))
    words += read_form_words(page, matrix)
    words = [
        word
        for word in words
        if word.source == 'pdf' or word.text == '☐' or _has_foreground(word, pixels)
    ]
    return _remove_repeated_layers(words)
