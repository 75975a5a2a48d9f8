"""Bounding boxes, and words with their polygons."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

type Box = tuple[float, float, float, float]
"""``(x1, y1, x2, y2)`` in pixels, with the origin at the image's top left corner."""

type WordSource = Literal['', 'pdf', 'ocr_layer', 'form', 'ocr']

UNMAPPED = '\ufffd'
"""Stands for a glyph that has no Unicode mapping."""


def to_box(values: Iterable[float]) -> Box:
    """Convert coordinates to a box.

    Args:
        values: ``(x1, y1, x2, y2)``, of any numeric type.

    Returns:
        The coordinates as Python floats.
    """
    x1, y1, x2, y2 = map(float, values)
    return x1, y1, x2, y2


def compute_enclosing_box(boxes: Iterable[Box]) -> Box | None:
    """Compute the smallest box that contains all of ``boxes``.

    Args:
        boxes: Boxes in one coordinate frame.

    Returns:
        The enclosing box, or None if ``boxes`` is empty.
    """
    sides = list(zip(*boxes, strict=True))
    if not sides:
        return None
    return min(sides[0]), min(sides[1]), max(sides[2]), max(sides[3])


@dataclass(frozen=True)
class Word:
    """A word, or consecutive words on one text line.

    Attributes:
        polygon: The outline as ``(x1, y1, x2, y2, ...)`` in pixels.
        text: The transcription.
        score: The confidence, in [0, 1].
        source: ``pdf`` for visible PDF text, ``ocr_layer`` for the invisible text of a scan,
            ``form`` for a form field, ``ocr`` for recognized text, or empty if unspecified.
        font: Identifies the PDF font within this process. Empty if there is none, or if part of
            the text is clipped.
        font_size: In pixels of the rendered PDF page, or 0 if unknown.
        is_vertical: Whether upright characters run from top to bottom, as in East Asian text.
    """

    polygon: tuple[float, ...]
    text: str
    score: float = 1.0
    source: WordSource = ''
    font: str = ''
    font_size: float = 0.0
    is_vertical: bool = False

    @classmethod
    def from_box(cls, bbox: Iterable[float], text: str, score: float = 1.0) -> Self:
        """Create a word with an axis-aligned outline.

        Args:
            bbox: ``(x1, y1, x2, y2)`` in pixels.
            text: The transcription.
            score: The confidence, in [0, 1].

        Returns:
            A word whose polygon runs clockwise from the top left corner.
        """
        x1, y1, x2, y2 = to_box(bbox)
        return cls((x1, y1, x2, y1, x2, y2, x1, y2), text, score)

    @property
    def bbox(self) -> Box:
        """The axis-aligned bounding box of the polygon."""
        xs = self.polygon[0::2]
        ys = self.polygon[1::2]
        return min(xs), min(ys), max(xs), max(ys)

    def is_inside(self, box: Box) -> bool:
        """Test whether the word belongs to a region.

        Args:
            box: The region, in the word's coordinate frame.

        Returns:
            Whether the center of ``bbox`` is inside ``box`` or on its border.
        """
        x1, y1, x2, y2 = self.bbox
        return box[0] <= (x1 + x2) / 2 <= box[2] and box[1] <= (y1 + y2) / 2 <= box[3]


def to_shapes(words: Iterable[Word]) -> np.ndarray:
    """Convert the polygons of words to shapely geometries.

    Args:
        words: Words whose polygons may self-intersect.

    Returns:
        An object array of valid geometries, shape ``(n,)``.
    """
    import shapely

    polygons = [shapely.Polygon(np.reshape(word.polygon, (-1, 2))) for word in words]
    return shapely.make_valid(np.array(polygons, object))
