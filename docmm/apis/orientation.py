"""Rotates pages upright for a task, and maps its predictions back to the decoded pages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from docmm.imaging import affine
from docmm.io.pages import Page
from docmm.ocr.orientation import classify_line, recognize_line
from docmm.processing.orientation import detect_orientation
from docmm.structures import Table, Word
from docmm.structures.results import Extraction, Field, Formula, PageResult
from docmm.structures.word import to_box

AMBIGUOUS_ORIENTATION_WARNING = (
    'the orientation of the text is undetermined; rotation=0 was assumed'
)

type _UserWords = Sequence[Word] | Mapping[int, Sequence[Word]]


def map_prediction(content: Any, matrix: np.ndarray) -> Any:
    """Transform every coordinate of a prediction.

    Args:
        content: A word, table, field, extraction or formula, or nested lists and dicts of them.
        matrix: The 2x3 transform.

    Returns:
        A copy with the same structure and order.

    Raises:
        TypeError: ``content`` holds another type.
    """
    match content:
        case None | Formula():
            return content
        case list():
            return [map_prediction(item, matrix) for item in content]
        case dict():
            return {key: map_prediction(item, matrix) for key, item in content.items()}
        case Word():
            return affine.map_word(content, matrix)
        case Table():
            return affine.map_table(content, matrix)
        case Field():
            bbox = affine.map_boxes(np.array(content.bbox), matrix)[0]
            return replace(content, bbox=to_box(bbox))
        case Extraction():
            return replace(
                content,
                fields=map_prediction(content.fields, matrix),
                answers=map_prediction(content.answers, matrix),
                lines=map_prediction(content.lines, matrix),
            )
    raise TypeError(f'cannot map the coordinates of a {type(content).__name__}')


@dataclass(frozen=True)
class UprightPage:
    """A page as a task reads it.

    Attributes:
        page: The rotated page, with its text layer.
        rotation: The clockwise rotation in degrees from the decoded page to ``page``.
        matrix: The 2x3 matrix of that rotation.
    """

    page: Page
    rotation: int
    matrix: np.ndarray

    @classmethod
    def from_page(cls, page: Page, rotation: int = 0) -> Self:
        """Rotate a decoded page.

        Args:
            page: The page, which is not modified.
            rotation: The clockwise angle in degrees: 0, 90, 180 or 270.

        Returns:
            The rotated page.
        """
        image, matrix = affine.rotate_right_angle(page.image, -rotation)
        if rotation:
            dpi = (page.dpi[1], page.dpi[0]) if page.dpi and rotation != 180 else page.dpi
            text_layer = map_prediction(page.text_layer, matrix)
            page = replace(page, image=image, text_layer=text_layer, dpi=dpi)
        return cls(page, rotation, matrix)

    def map_user_words(self, words: _UserWords) -> _UserWords:
        """Map a caller's words from the decoded page to the rotated one.

        Args:
            words: The words of this page, or a mapping from page index to words.

        Returns:
            This page's words, in the same kind of container.
        """
        if not self.rotation:
            return words
        if isinstance(words, Mapping):
            page_words = words.get(self.page.index)
            return {} if page_words is None else {self.page.index: self._map_words(page_words)}
        return self._map_words(words)

    def _map_words(self, words: Sequence[Word]) -> list[Word]:
        mapped_words = [affine.map_word(word, self.matrix) for word in words]
        if any(word.polygon != Word.from_box(word.bbox, '').polygon for word in words):
            return mapped_words
        # Plain boxes have no writing direction, so they take that of the upright page.
        return [
            replace(word, polygon=Word.from_box(word.bbox, '').polygon) for word in mapped_words
        ]

    def build_result[ContentT](
        self, content: ContentT, warnings: Sequence[str]
    ) -> PageResult[ContentT]:
        """Build the page's result.

        Args:
            content: The prediction, in pixels of the rotated page.
            warnings: Messages for the user, possibly repeated.

        Returns:
            The result, in pixels of the decoded page.
        """
        shape = self.page.image.shape[:2]
        height, width = shape[::-1] if self.rotation % 180 else shape
        if self.rotation:
            content = map_prediction(content, affine.invert_matrix(self.matrix))
        unique_warnings = list(dict.fromkeys(warnings))
        return PageResult(self.page.index, width, height, content, unique_warnings, self.rotation)


def orient_page(page: Page) -> UprightPage:
    """Detect a page's orientation, and rotate it upright.

    Args:
        page: A decoded page, which is not modified.

    Returns:
        The rotated page. If its orientation is ambiguous, it is not rotated, and has a warning.
    """
    # An OCR layer may disagree with the pixels, and vertical writing runs down an upright page.
    words = [word for word in page.text_layer if word.source == 'pdf' and not word.is_vertical]
    orientation = detect_orientation(page.image, classify_line, recognize_line, words)
    if orientation.is_ambiguous:
        page = replace(page, warnings=[*page.warnings, AMBIGUOUS_ORIENTATION_WARNING])
    return UprightPage.from_page(page, orientation.rotation)


def rotate_result_upright[ContentT](
    page: Page, result: PageResult[ContentT]
) -> tuple[np.ndarray, ContentT]:
    """Return the image of ``page`` and the content of ``result`` as the task saw them."""
    if not result.rotation:
        return page.image, result.content
    image, matrix = affine.rotate_right_angle(page.image, -result.rotation)
    return image, map_prediction(result.content, matrix)
