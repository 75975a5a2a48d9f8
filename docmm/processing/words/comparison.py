"""Comparison of a text layer's words with the pixels that they cover."""

import unicodedata
from functools import cache

import cv2
import numpy as np

from docmm.structures import Word

# Characters that OCR cannot distinguish without context.
_HOMOGLYPHS = str.maketrans(
    '0i1|!ıавекмнорстухαβεζηικμνορτυχ×', 'olllllabekmhopctyxabezhlkmnoptyxx'
)
_CROP_HEIGHT = 32
_MAX_FAINT_CONTRAST = 60  # gray levels
SIGNS = '+±×=<>'


@cache
def _fold_character(character: str) -> str:
    base = unicodedata.normalize('NFKD', character)[0].lower()[0].translate(_HOMOGLYPHS)
    return base if base.isalnum() else '.'


def fold_text(text: str) -> str:
    """Remove the differences in case, accents, punctuation and homoglyphs, but keep the length."""
    return ''.join(map(_fold_character, text))


def is_latin(text: str) -> bool:
    """Test whether all the letters of ``text`` are Latin, which every recognizer supports."""
    return text.isascii() or all(
        unicodedata.name(character, '').startswith(('LATIN', 'MODIFIER', 'SUPERSCRIPT'))
        for character in text
        if character.isalpha()
    )


def find_substitutions(text: str, ocr_text: str) -> list[tuple[str, str]]:
    """Find the characters in place of which OCR has read a different letter, digit or sign.

    Args:
        text: From a text layer.
        ocr_text: The recognized text of the same word.

    Returns:
        ``(character of text, character of ocr_text)`` for each substitution. Insertions and
        deletions are ignored: they are typical of OCR, and not of a wrong Unicode mapping.
    """
    ocr_text = ocr_text.replace(' ', '')
    folded = fold_text(text)
    ocr_folded = fold_text(ocr_text)
    if folded == ocr_folded:
        return []
    from rapidfuzz.distance import Hamming, Levenshtein

    operations = Levenshtein.editops(folded, ocr_folded)
    # Levenshtein would explain two swapped digits as an insertion and a deletion.
    if len(text) == len(ocr_text) and Hamming.distance(folded, ocr_folded) <= len(operations) + 1:
        operations = Hamming.editops(folded, ocr_folded)
    return [
        (text[operation.src_pos], ocr_text[operation.dest_pos])
        for operation in operations
        if operation.tag == 'replace'
        and (ocr_text[operation.dest_pos].isalnum() or ocr_text[operation.dest_pos] in SIGNS)
    ]


def darken_faint_words(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Repaint in black the words that the models would miss, such as white on a pale fill.

    Args:
        image: uint8 RGB, which is not modified.
        boxes: The ``(x1, y1, x2, y2)`` of visible words in pixels, shape ``(n, 4)``.

    Returns:
        ``image`` itself if no word is faint, and otherwise a copy.
    """
    result = image
    for x1, y1, x2, y2 in boxes.round().clip(0).astype(int).tolist():
        region = image[y1:y2, x1:x2]
        if not region.size:
            continue
        gray = cv2.cvtColor(region, cv2.COLOR_RGB2GRAY)
        darkest, lightest = cv2.minMaxLoc(gray)[:2]
        if darkest >= 128 and 8 < lightest - darkest < _MAX_FAINT_CONTRAST:
            foreground = np.abs(gray - np.median(gray))
            result = image.copy() if result is image else result
            result[y1:y2, x1:x2] = region * (1 - foreground / foreground.max())[..., None]
    return result


def crop_word(image: np.ndarray, word: Word) -> np.ndarray:
    """Crop a word for a ``TextRecognizer``.

    Args:
        image: uint8 RGB.
        word: A word with a rectangular polygon in pixels of ``image``, at any angle.

    Returns:
        The upright word, uint8 grayscale, dark on white.
    """
    corners = np.reshape(word.polygon, (4, 2))
    x_axis = corners[1] - corners[0]
    y_axis = corners[3] - corners[0]
    width = int(np.clip(np.linalg.norm(x_axis), 2, 4000))
    height = int(np.clip(np.linalg.norm(y_axis), 2, 4000))
    matrix = np.stack([x_axis / width, y_axis / height, corners[0]], 1)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(image, matrix, (width, height), None, flags, cv2.BORDER_REPLICATE)
    # The distance from the background color is independent of the text's polarity and hue.
    background = np.median(np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]]), 0)
    foreground = np.abs(crop - background).max(2)
    foreground = (255 - foreground * (255 / max(foreground.max(), 1))).astype(np.uint8)
    if height > _CROP_HEIGHT:
        size = (max(round(width * _CROP_HEIGHT / height), 1), _CROP_HEIGHT)
        foreground = cv2.resize(foreground, size, interpolation=cv2.INTER_AREA)
    return np.pad(
        foreground, ((len(foreground) // 10,) * 2, (len(foreground) // 3,) * 2), constant_values=255
    )
