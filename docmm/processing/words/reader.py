"""The choice between a PDF's text layer and OCR, for the words of a page region."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np

from docmm.errors import OptionError
from docmm.processing.text_recognizer import TextRecognizer
from docmm.structures import Box, Word
from docmm.structures.cell_text import find_nearest_boxes, join_words
from docmm.structures.word import UNMAPPED

from .comparison import crop_word, fold_text, is_latin
from .fonts import FontVerifier

type OcrMode = Literal['auto', 'always', 'never']
type RemainderRecognizer = Callable[[list[Box], TextRecognizer], list[Word]]
"""Segments and recognizes the text of a region that lies outside the given boxes."""

_MIN_CONFIDENT_SCORE = 0.9
_MIN_SUPPLEMENT_SCORE = 0.8
_MIN_LEGIBLE_SCORE = 0.6
_STRIP_TEXT = re.compile(r'[1lI|\[\]]|[_ ]+')
_SHAPE_SYMBOLS = ('-', '–', '—', '☐', '☑', '☒')


@dataclass
class RegionWords:
    """The words of a region.

    Attributes:
        words: In pixels of the region's image. A leader or an illegible line may have no text.
        warnings: Messages for the user.
        reliability: The factor in [0, 1] by which low-confidence text lowers the region's score.
    """

    words: list[Word]
    warnings: list[str] = field(default_factory=list)
    reliability: float = 1.0

    def report_problem(self, count: int, problem: str) -> None:
        """Warn that ``count`` words or lines have a ``problem``, unless ``count`` is 0."""
        if count:
            total = max(len(self.words), count)
            self.warnings.append(f'{count} of {total} words or lines {problem}')
            fraction = count / (total + 1)
            self.reliability *= (1 - fraction) * max(1 - 10 * fraction, 0.8)


def _is_illegible(line: Word) -> bool:
    """Test whether a line is shaped like text, but its text has a low score or is too short."""
    x1, y1, x2, y2 = line.bbox
    aspect_ratio = (x2 - x1) / max(y2 - y1, 1)
    if line.text in _SHAPE_SYMBOLS or aspect_ratio < 1.2:
        return False
    return line.score < _MIN_LEGIBLE_SCORE or len(line.text) < 0.5 * aspect_ratio - 0.5


def _count_illegible_lines(lines: list[Word], known_words: list[Word]) -> int:
    """Count the illegible lines, except fragments of rules, shading and figures."""
    boxes = np.reshape(
        [line.bbox for line in lines if line.source == 'ocr' and _is_illegible(line)], (-1, 4)
    )
    if not len(boxes):
        return 0
    typical_height = np.median([word.bbox[3] - word.bbox[1] for word in known_words + lines])
    ratios = (boxes[:, 3] - boxes[:, 1]) / max(typical_height, 1)
    is_text = (ratios > 0.4) & (ratios < 2.5)
    if known_words:
        # Excluding a word on a shaded band leaves a strip of the band directly above or below it.
        known_boxes = np.array([word.bbox for word in known_words])
        nearest = known_boxes[find_nearest_boxes(boxes, known_boxes)]
        gaps = np.maximum(boxes, nearest)[:, :2] - np.minimum(boxes, nearest)[:, 2:]
        is_text &= (gaps[:, 0] > 0) | (gaps[:, 1] > 0.2 * typical_height)
    return int(is_text.sum())


def _is_near_word(line: Word, words: list[Word], max_gap: float) -> bool:
    """Test whether ``line`` is within ``max_gap`` of a word, in units of that word's height."""
    boxes = np.reshape([word.bbox for word in words], (-1, 4))
    gaps = np.maximum(boxes, line.bbox)[:, :2] - np.minimum(boxes, line.bbox)[:, 2:]
    return bool((gaps.max(1) <= max_gap * (boxes[:, 3] - boxes[:, 1])).any())


def _merge_ocr_layer(lines: list[Word], layer: list[Word]) -> list[Word]:
    """Replace recognized lines with the words of an OCR layer where those are more credible."""
    if not lines or not layer:
        return lines
    groups = defaultdict(list)
    boxes = np.array([word.bbox for word in layer])
    line_boxes = np.array([line.bbox for line in lines])
    for word, box, index in zip(layer, boxes, find_nearest_boxes(boxes, line_boxes), strict=True):
        if (np.minimum(box, line_boxes[index])[2:] > np.maximum(box, line_boxes[index])[:2]).all():
            groups[index].append(word)
    texts = [join_words(groups[index]) for index in range(len(lines))]
    agreements = [
        fold_text(text).replace('.', '') == fold_text(line.text).replace('.', '')
        and re.sub(r'\D', '', text) == re.sub(r'\D', '', line.text)
        for line, text in zip(lines, texts, strict=True)
        if line.score >= _MIN_CONFIDENT_SCORE and is_latin(text)
    ]
    # A garbled or shifted layer contradicts the lines that are clearly legible.
    is_credible = sum(agreements) >= 0.7 * len(agreements)
    words = []
    for index, (line, text) in enumerate(zip(lines, texts, strict=True)):
        is_uncertain = (
            line.score < _MIN_CONFIDENT_SCORE or not is_latin(text) or _is_illegible(line)
        )
        is_equal = text.replace(' ', '') == line.text.replace(' ', '')
        words += groups[index] if text and (is_equal or (is_credible and is_uncertain)) else [line]
    return words


def _repair_word(word: Word, ocr_text: str, score: float) -> Word:
    """Fill the unmapped glyphs of ``word`` from ``ocr_text``, or else replace all its text."""
    parts = word.text.split(UNMAPPED)
    ocr_text = ocr_text if word.source == 'form' else ocr_text.replace(' ', '')
    ocr_text = ocr_text.replace('\u2212', '-')
    pattern = '(.{1,3})'.join(re.escape(fold_text(part)) for part in parts)
    if 1 < len(parts) < 6 and (match := re.fullmatch(pattern, fold_text(ocr_text))):
        gaps = [ocr_text[slice(*match.span(group))] for group in range(1, len(parts))]
        ocr_text = ''.join(part + gap for part, gap in zip(parts, [*gaps, ''], strict=True))
    elif score < _MIN_SUPPLEMENT_SCORE or not is_latin(word.text):
        return replace(word, score=0.0)
    return replace(word, text=ocr_text, score=score, source='ocr')


class WordReader:
    """Reads the words of page regions. One instance serves any number of pages and documents.

    Args:
        mode: ``auto`` uses the text layer where the page confirms it, and OCR elsewhere. ``always``
            ignores the text layer, and ``never`` uses only the text layer.

    Raises:
        OptionError: ``mode`` is unknown.
    """

    def __init__(self, mode: OcrMode = 'auto') -> None:
        if mode not in get_args(OcrMode.__value__):
            raise OptionError(f'ocr must be auto, always or never, got {mode!r}', option='ocr')
        self.mode = mode
        self.font_verifier = FontVerifier()

    def _verify_words(
        self, image: np.ndarray, words: list[Word], recognizer: TextRecognizer
    ) -> list[Word]:
        """Repair the words with a few wrong glyphs, and remove those that are mostly wrong."""
        self.font_verifier.verify_fonts(image, words, recognizer)
        verified = []
        defective = []
        text_fonts = {word.font for word in words if len(word.text) > 1}
        for word in words:
            status = self.font_verifier.statuses[word.font]
            if status.is_corrupt and word.text:
                continue
            # OCR would misread a private-use icon as a letter.
            is_icon = word.font not in text_fonts and '\ue000' <= word.text < '\uf900'
            # Without a placeholder, a score of 0 means that no character code is mapped.
            is_partly_mapped = UNMAPPED in word.text and sum(map(str.isalnum, word.text)) > 1
            if is_icon or (word.score > 0 and status.wrong_characters.isdisjoint(word.text)):
                verified.append(word)
            elif word.score > 0 or word.source == 'form' or is_partly_mapped:
                defective.append(word)
        results = recognizer([crop_word(image, word) for word in defective]) if defective else []
        for word, (text, score) in zip(defective, results, strict=True):
            verified.append(_repair_word(word, text, score))
        return verified

    def read_region(
        self,
        image: np.ndarray,
        layer_words: Sequence[Word],
        recognizer: TextRecognizer | None,
        recognize_remainder: RemainderRecognizer,
    ) -> RegionWords:
        """Read the words of one region, such as a table or a paragraph.

        Args:
            image: uint8 RGB that contains the region.
            layer_words: The region's words from ``Page.text_layer``, in pixels of ``image``.
            recognizer: The OCR engine, or None for no OCR.
            recognize_remainder: Reads the text that the accepted words do not cover.

        Returns:
            The words, with warnings about those that could not be read or verified.
        """
        words = [] if self.mode == 'always' else list(layer_words)
        if recognizer is None or self.mode == 'never':
            region = RegionWords(words)
            region.report_problem(
                sum(word.score == 0 for word in words), 'have no reliable text, and OCR is off'
            )
            if not words and self.mode == 'never':
                region.warnings.append('there is no text layer, and OCR is off')
                region.reliability = 0.5
            return region

        ocr_layer = [word for word in words if word.source == 'ocr_layer' and word.score > 0]
        words = [word for word in words if word.source != 'ocr_layer']
        words = self._verify_words(image, words, recognizer)
        polygons = {word.polygon for word in words}
        rejected_words = [word for word in layer_words if word.polygon not in polygons]
        lines = recognize_remainder([word.bbox for word in words], recognizer)
        lines = _merge_ocr_layer(lines, [word for word in ocr_layer if word.text])
        illegible_count = _count_illegible_lines(lines, words)
        if len(words) > len(
            lines
        ):  # Among known words, a low-confidence line is more likely an icon.
            lines = [
                line
                for line in lines
                if line.score >= _MIN_SUPPLEMENT_SCORE
                or line.text in _SHAPE_SYMBOLS[3:]
                or (line.text in _SHAPE_SYMBOLS and _is_near_word(line, rejected_words, 0))
            ]
        # Excluding a word on a filled rectangle leaves strips of the rectangle around it.
        lines = [
            line
            for line in lines
            if not (_STRIP_TEXT.fullmatch(line.text) and _is_near_word(line, words, 0.25))
            or _is_near_word(line, rejected_words, 0)
        ]
        region = RegionWords(words + lines)
        region.report_problem(
            illegible_count, 'are illegible, or in a script that the reader does not support'
        )
        statuses = self.font_verifier.statuses
        region.report_problem(
            sum(word.score == 0 or statuses[word.font].is_unverified for word in words),
            'of the text layer could not be confirmed by OCR',
        )
        return region
