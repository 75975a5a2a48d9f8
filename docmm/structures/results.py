"""The typed results of inference."""

from dataclasses import dataclass, field

import numpy as np

from .record import Value
from .word import Box, Word


@dataclass
class Formula:
    """One hypothesis of formula recognition.

    Attributes:
        latex: The tokens joined into LaTeX source.
        tokens: The tokens, which are always balanced.
        score: The probability of the sequence, excluding tokens appended to balance it.
        token_scores: The probability of each token, given the preceding tokens.
        warnings: The reasons why the hypothesis may be incomplete.
    """

    latex: str
    tokens: list[str]
    score: float
    token_scores: list[float]
    warnings: list[str]


@dataclass
class Field:
    """An extracted field or answer.

    Attributes:
        value: The decoded value.
        score: The probability of exactly that value.
        bbox: The source region, in pixels of the page.
    """

    value: Value
    score: float
    bbox: Box


@dataclass
class Extraction:
    """The result of the ``extraction`` task for one page.

    Attributes:
        fields: By key. None for a field that the page lacks.
        answers: By question. None for an unanswerable question.
        lines: The recognized text lines, if they were requested.
    """

    fields: dict[str, Field | None]
    answers: dict[str, Field | None]
    lines: list[Word] = field(default_factory=list)

    @property
    def record(self) -> dict[str, Value]:
        """The values of the fields that are present, by key."""
        return {key: extracted.value for key, extracted in self.fields.items() if extracted}

    def list_regions(self) -> list[tuple[str, Box]]:
        """List the regions to visualize.

        Returns:
            ``(caption, bbox)`` for each field, answer and text line that is present.
        """
        regions = [
            (f'{name}: {extracted.value}', extracted.bbox)
            for name, extracted in (*self.fields.items(), *self.answers.items())
            if extracted
        ]
        return regions + [(line.text, line.bbox) for line in self.lines]


@dataclass
class PageResult[ContentT]:
    """The result for one page.

    Attributes:
        index: The zero-based page index in the input.
        width: The page width in pixels.
        height: The page height in pixels.
        content: The prediction. Its type depends on the task.
        warnings: Messages about this page.
        rotation: 0, 90, 180 or 270: the clockwise rotation in degrees that was applied to read the
            page. Sizes and coordinates are those of the page before that rotation.
    """

    index: int
    width: int
    height: int
    content: ContentT
    warnings: list[str] = field(default_factory=list)
    rotation: int = 0


@dataclass
class Detections:
    """The tables detected on one page, in order of decreasing score.

    Attributes:
        boxes: ``(x1, y1, x2, y2)`` in pixels of the page, shape ``(n, 4)``.
        scores: Confidences, shape ``(n,)``.
        is_rotated: Whether each table is rotated, shape ``(n,)``.
        input_long_side: The long side of the page in the network input, in pixels.
    """

    boxes: np.ndarray
    scores: np.ndarray
    is_rotated: np.ndarray
    input_long_side: int
