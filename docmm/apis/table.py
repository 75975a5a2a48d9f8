"""Table extraction: detection, structure recognition and cell text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, override

import numpy as np

from docmm.deploy.table_models import DetectorModel, StructureModel
from docmm.errors import OptionError
from docmm.exporters.tables import TABLE_EXPORTERS
from docmm.imaging import affine
from docmm.imaging.normalize import estimate_text_height, extract_foreground
from docmm.io.pages import Page
from docmm.ocr import DEFAULT_TEXT_RECOGNIZER, build_text_recognizer
from docmm.processing.table.registry import TableInput
from docmm.processing.table.text_lines import (
    DEFAULT_TEXT_HEIGHT,
    find_lines,
    is_vertical_text,
    recognize_lines,
)
from docmm.processing.table_detection.regions import (
    OUTWARD_SIGNS,
    Crop,
    compute_expansion_limits,
    detect_tables,
    expand_bbox,
)
from docmm.processing.text_recognizer import TextRecognizer
from docmm.processing.words.comparison import darken_faint_words
from docmm.processing.words.reader import OcrMode, RegionWords, WordReader
from docmm.structures import Box, Table, Word
from docmm.structures.cell_text import fill_text
from docmm.visualization.draw import draw_table

from .base import Inferencer

_MAX_CROP_EXPANSIONS = 6

type WordsArgument = Sequence[Word] | Mapping[int, Sequence[Word]] | None


@dataclass
class _PageContext:
    """The state of one page. ``user_words`` replace the text layer and OCR unless they are None."""

    page: Page
    user_words: Sequence[Word] | None
    warnings: list[str]

    @property
    def words(self) -> Sequence[Word]:
        """The words known without OCR, in page pixels."""
        return self.page.text_layer if self.user_words is None else self.user_words

    @cached_property
    def word_boxes(self) -> np.ndarray:
        return np.reshape([word.bbox for word in self.words], (-1, 4))

    def find_words(self, crop: Crop, box: Iterable[float]) -> list[Word]:
        """Return the words, in page pixels, that intersect ``box`` in pixels of ``crop``."""
        x1, y1, x2, y2 = box
        boxes = affine.map_boxes(self.word_boxes, crop.matrix)
        is_near = (boxes[:, :2] <= (x2, y2)).all(1) & (boxes[:, 2:] >= (x1, y1)).all(1)
        return [self.words[index] for index in np.flatnonzero(is_near)]

    def map_words(self, crop: Crop, box: Box) -> list[Word]:
        """Return the words in ``box``. Both are in pixels of ``crop``."""
        words = [affine.map_word(word, crop.matrix) for word in self.find_words(crop, box)]
        return _select_words(words, box)


@dataclass
class _Candidate:
    """A table in one orientation, and the words that the structure model received, if any.

    Both are in pixels of ``crop``.
    """

    crop: Crop
    table: Table
    words: RegionWords | None


def _is_left_to_right(word: Word) -> bool:
    x1, y1, x2, y2 = word.polygon[:4]
    return x2 - x1 >= abs(y2 - y1)


def _select_words(words: Iterable[Word], box: Sequence[float]) -> list[Word]:
    """Select the words in ``box``. A word that crosses its left or right side is still in a row."""
    x1, y1, x2, y2 = box
    return [
        word
        for word in words
        if word.is_inside((-np.inf, y1, np.inf, y2)) and word.bbox[0] < x2 and word.bbox[2] > x1
    ]


def _sort_in_reading_order(tables: list[Table]) -> list[Table]:
    """Sort top to bottom, and left to right among tables whose tops are within one row height."""
    boxed_tables = [(table.bbox, table) for table in tables if table.bbox]
    keyed_tables = []
    group_top = -np.inf
    for (x1, y1, _, y2), table in sorted(boxed_tables, key=lambda pair: pair[0][1]):
        row_height = (y2 - y1) / table.shape[0]
        if y1 - group_top > row_height:
            group_top = y1
        keyed_tables.append(((group_top, x1), table))
    return [table for _, table in sorted(keyed_tables, key=lambda pair: pair[0])]


class TableInferencer(Inferencer[list[Table]]):
    """Detects tables, recognizes their structure and fills in their text.

    A call accepts ``words``, in page pixels: the words of the input's only page, or a mapping from
    page index to words. They replace a PDF's text layer and OCR.

    Args:
        model: The structure model: ``split-merge``, ``lgpma``, or the path of exported weights.
        detector: The table detector: ``table-detector``, or the path of exported weights.
        cropped: Whether each page is one upright table, in which case detection is skipped.
        reader: Recognizes the text that no text layer covers: a name for
            :func:`docmm.ocr.build_text_recognizer`, a ``TextRecognizer``, or None for no OCR.
        device: A torch device. Defaults to CUDA if available.
        ocr: ``auto`` uses a PDF's text layer where the page confirms it, and OCR elsewhere.
            ``always`` ignores the text layer, and ``never`` uses only the text layer.
    """

    exporters = TABLE_EXPORTERS
    needs_text_layer = True

    def __init__(
        self,
        model: str | Path = 'split-merge',
        detector: str | Path = 'table-detector',
        cropped: bool = False,
        reader: str | TextRecognizer | None = DEFAULT_TEXT_RECOGNIZER,
        device: str | None = None,
        ocr: OcrMode = 'auto',
    ) -> None:
        super().__init__(model)
        self.word_reader = WordReader(ocr)
        if ocr == 'never':
            reader = None
        self.reader = build_text_recognizer(reader, device) if isinstance(reader, str) else reader
        if ocr == 'always' and self.reader is None:
            raise OptionError(
                'ocr is always, which requires a reader other than none', option='ocr'
            )
        self.structure_model = StructureModel(model, device)
        self.detector = None if cropped else DetectorModel(detector, device)

    @override
    def predict_batch(
        self, pages: Sequence[Page], warnings: Sequence[list[str]], words: WordsArgument = None
    ) -> list[list[Table]]:
        predictions = []
        for page, page_warnings in zip(pages, warnings, strict=True):
            if words is not None and not isinstance(words, Mapping) and page.index > 0:
                raise OptionError(
                    'words must be a dict by page index for a multi-page input, '
                    f'got a {type(words).__name__} at page index {page.index}'
                )
            page_words = words.get(page.index) if isinstance(words, Mapping) else words
            predictions.append(self._predict_page(_PageContext(page, page_words, page_warnings)))
        return predictions

    def _predict_page(self, context: _PageContext) -> list[Table]:
        is_drawn = [word.source == 'pdf' and bool(word.text) for word in context.words]
        image = darken_faint_words(context.page.image, context.word_boxes[np.array(is_drawn, bool)])
        deskewed_page = Crop(image, affine.make_scale_matrix(1, 1)).deskew()
        if self.detector is None:
            candidate_groups = [[self._recognize_structure(deskewed_page, context)]]
        else:
            candidate_groups = self._find_candidates(deskewed_page, self.detector, context)
        tables = []
        for candidates in candidate_groups:
            # Of a rotated table's two orientations, the upright one has the higher text score.
            results = [(*self._fill_cells(item, context), item.crop) for item in candidates]
            table, _, words, crop = max(results, key=lambda result: (result[1], result[0].score))
            if table.cells:
                table = replace(table, score=table.score * words.reliability)
                crop_to_page = affine.invert_matrix(crop.matrix)
                table = affine.map_table(table, crop_to_page, image.shape[1::-1])
                tables.append(table)
                x1, y1 = map(round, (table.bbox or (0, 0))[:2])
                context.warnings += [f'table at ({x1}, {y1}): {text}' for text in words.warnings]
        return _sort_in_reading_order(tables)

    def _find_candidates(
        self, page: Crop, detector: DetectorModel, context: _PageContext
    ) -> list[list[_Candidate]]:
        """Recognize each detected table in every orientation that could be upright."""
        regions = detect_tables(detector, page.image, context.warnings)
        foregrounds = [extract_foreground(page.extract_region(item.box).image) for item in regions]
        text_heights = [estimate_text_height(item) or DEFAULT_TEXT_HEIGHT for item in foregrounds]
        # A region too narrow for two rows or columns is the border of another table, whose crop
        # it would truncate.
        sides = [min(region.box[2:] - region.box[:2]) for region in regions]
        indices = [
            index
            for index, side in enumerate(sides)
            if side >= min(2 * min(text_heights), max(sides))
        ]
        boxes = np.array([regions[index].box for index in indices])
        expansion_limits = compute_expansion_limits(boxes, page.image.shape[1::-1])
        candidate_groups = []
        for index, limits in zip(indices, expansion_limits, strict=True):
            region = regions[index]
            foreground = foregrounds[index]
            text_height = text_heights[index]
            words = context.find_words(page, region.box)
            upright_count = sum(word.source == 'pdf' and _is_left_to_right(word) for word in words)
            is_upright = upright_count > max(0.6 * len(words), 10)
            is_rotated = False if is_upright else is_vertical_text(foreground, text_height)
            if is_rotated is None:
                is_rotated = region.is_rotated
            candidates = [
                self._recognize_with_expansion(
                    page, region.box, limits, angle, text_height, context
                )
                for angle in ((-90, 90) if is_rotated else (0,))
            ]
            candidate_groups.append(candidates)
        return candidate_groups

    def _recognize_with_expansion(
        self,
        page: Crop,
        box: np.ndarray,
        limits: np.ndarray,
        angle: int,
        text_height: float,
        context: _PageContext,
    ) -> _Candidate:
        """Recognize a crop around ``box``, and expand it while the table reaches its border."""
        crop_box = expand_bbox(box, limits, text_height)
        for attempt in range(1, _MAX_CROP_EXPANSIONS + 1):
            crop = page.extract_region(crop_box).rotate(angle).deskew()
            candidate = self._recognize_structure(crop, context)
            if candidate.table.bbox is None:
                break
            crop_to_page = affine.compose_matrices(affine.invert_matrix(crop.matrix), page.matrix)
            table_box = affine.map_boxes(np.array(candidate.table.bbox), crop_to_page)[0]
            margins = (crop_box - table_box) * OUTWARD_SIGNS
            is_truncated = (margins < 1.5 * text_height) & (crop_box != limits)
            if not is_truncated.any():
                break
            expanded_box = expand_bbox(crop_box, limits, text_height * attempt**2)
            crop_box = np.where(is_truncated, expanded_box, crop_box)
        else:
            context.warnings.append(
                f'a table may be truncated: it still reaches the border of its crop after '
                f'{_MAX_CROP_EXPANSIONS} attempts'
            )
        return candidate

    def _recognize_structure(self, crop: Crop, context: _PageContext) -> _Candidate:
        """Run the structure model, after reading the crop's words if the model requires them."""
        region = None
        words = []
        if self.structure_model.requires_words:
            height, width = crop.image.shape[:2]
            words = context.map_words(crop, (0, 0, width, height))
            region = self._read_words(words, crop.image, None, context)
            words = [word for word in region.words if word.text]
            if not words:
                context.warnings.append('the structure model requires words, but a table has none')
        table = self.structure_model.predict(TableInput(crop.image, words), context.warnings)
        return _Candidate(crop, table, region)

    def _read_words(
        self, words: list[Word], image: np.ndarray, table: Table | None, context: _PageContext
    ) -> RegionWords:
        """Verify and complete the text layer's ``words``, unless the user gave them."""
        if context.user_words is not None:
            return RegionWords(words)

        def recognize_remainder(excluded_boxes: list[Box], reader: TextRecognizer) -> list[Word]:
            return recognize_lines(find_lines(image, table, excluded_boxes), reader)

        return self.word_reader.read_region(image, words, self.reader, recognize_remainder)

    def _fill_cells(
        self, candidate: _Candidate, context: _PageContext
    ) -> tuple[Table, float, RegionWords]:
        """Return the table with its text, the confidence that it is upright, and its words."""
        table = candidate.table
        if table.bbox is None:
            return table, 0.0, RegionWords([])
        region = candidate.words
        if region is None:
            words = context.map_words(candidate.crop, table.bbox)
            region = self._read_words(words, candidate.crop.image, table, context)
        else:
            region = replace(region, words=_select_words(region.words, table.bbox))
        scores = [word.score * _is_left_to_right(word) for word in region.words]
        filled_table = fill_text(table, [word for word in region.words if word.text])
        return filled_table, float(np.mean(scores or [table.score])), region

    @override
    def serialize_prediction(self, content: list[Table]) -> dict[str, Any]:
        tables = []
        for table in content:
            fields: dict[str, Any] = table.to_dict() | {
                'score': round(table.score, 4),
                'html': table.to_html(),
            }
            for item in (fields, *fields['cells']):
                item['bbox'] = [round(value, 1) for value in item['bbox']]
            tables.append(fields)
        return {'tables': tables}

    @override
    def draw(self, image: np.ndarray, content: list[Table]) -> np.ndarray:
        for table in content:
            image = draw_table(image, table)
        return image
