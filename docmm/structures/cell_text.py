"""Assignment of words to table cells."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .bidi import to_logical_order
from .table import Table
from .word import Word

_QUERY_CHUNK_SIZE = 256  # Keeps memory linear in the number of boxes.


def find_nearest_boxes(queries: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Match each query to the box with the largest intersection, or else the smallest distance.

    Args:
        queries: Boxes as ``(x1, y1, x2, y2)``, shape ``(n, 4)``.
        boxes: Candidates in the same coordinate frame, shape ``(m, 4)``.

    Returns:
        Indices into ``boxes``, shape ``(n,)``.
    """
    indices = []
    for start in range(0, len(queries), _QUERY_CHUNK_SIZE):
        chunk = queries[start : start + _QUERY_CHUNK_SIZE, None]
        # A negative overlap is the size of the gap.
        overlap_x = np.minimum(chunk[..., 2], boxes[:, 2]) - np.maximum(chunk[..., 0], boxes[:, 0])
        overlap_y = np.minimum(chunk[..., 3], boxes[:, 3]) - np.maximum(chunk[..., 1], boxes[:, 1])
        distance = np.hypot(overlap_x.clip(max=0), overlap_y.clip(max=0))
        intersection = overlap_x.clip(0) * overlap_y.clip(0)
        indices.append((intersection - distance).argmax(1))
    return np.concatenate(indices) if indices else np.zeros(0, int)


def group_words_by_cell(table: Table, words: Sequence[Word]) -> list[list[Word]]:
    """Assign each word to exactly one cell.

    Args:
        table: A table in which every cell has a ``bbox``.
        words: Words in the table's coordinate frame.

    Returns:
        The words of each cell, in their input order.
    """
    groups: list[list[Word]] = [[] for _ in table.cells]
    if groups:
        cell_boxes = np.array([cell.bbox for cell in table.cells])
        cell_indices = find_nearest_boxes(np.array([word.bbox for word in words]), cell_boxes)
        for word, cell_index in zip(words, cell_indices, strict=True):
            groups[cell_index].append(word)
    return groups


def group_lines(boxes: np.ndarray, diacritic_tolerance: float = 0) -> list[list[int]]:
    """Group boxes into horizontal text lines.

    Boxes are visited from tallest to shortest. A box joins the nearest line whose first box (the
    anchor) spans its vertical center, within 20% of its height. Otherwise it starts a line.

    Args:
        boxes: ``(x1, y1, x2, y2)`` in pixels, shape ``(n, 4)``.
        diacritic_tolerance: The tolerance in pixels for boxes shorter than this, such as dots and
            accents.

    Returns:
        The box indices of each line, from left to right. Lines run from top to bottom.
    """
    centers = boxes[:, 1::2].mean(1)
    heights = boxes[:, 3] - boxes[:, 1]
    lines: dict[int, list[int]] = {}
    for index in np.argsort(-heights, kind='stable').tolist():
        gaps = {
            anchor: abs(centers[index] - centers[anchor]) - heights[anchor] / 2 for anchor in lines
        }
        nearest_anchor = min(gaps, key=gaps.__getitem__, default=index)
        tolerance = (
            diacritic_tolerance if heights[index] < diacritic_tolerance else 0.2 * heights[index]
        )
        if gaps and gaps[nearest_anchor] <= tolerance:
            lines[nearest_anchor].append(index)
        else:
            lines[index] = [index]
    return [
        sorted(lines[anchor], key=lambda index: boxes[index, 0])
        for anchor in sorted(lines, key=centers.__getitem__)
    ]


def _get_angle(word: Word) -> float:
    """Return the clockwise angle of a word's writing direction, in radians."""
    x1, y1, x2, y2 = word.polygon[:4]
    return math.pi / 2 if word.is_vertical else math.atan2(y2 - y1, x2 - x1)


def join_words(words: Sequence[Word]) -> str:
    """Join the words of one block of text with spaces, in reading order.

    Args:
        words: Words at any common angle, in left-to-right or right-to-left scripts. Only the
            words of a PDF have an angle; others are taken as horizontal.

    Returns:
        The text.
    """
    if len(words) < 2:
        return ''.join(word.text for word in words)
    boxes = np.array([word.bbox for word in words])
    if all(word.source in ('pdf', 'ocr_layer') for word in words):
        angle = _get_angle(max(words, key=lambda word: len(word.text)))
        rotation = [(math.cos(angle), -math.sin(angle)), (math.sin(angle), math.cos(angle))]
        corners = np.reshape([word.polygon for word in words], (-1, 4, 2)) @ rotation
        boxes = np.hstack([corners.min(1), corners.max(1)])
    lines = [[words[index].text for index in line] for line in group_lines(boxes)]
    return ' '.join(to_logical_order(line, ' ') for line in lines)


def fill_text(table: Table, words: Sequence[Word]) -> Table:
    """Set the text of every cell from the words assigned to it.

    Args:
        table: A table in which every cell has a ``bbox``.
        words: Words in the table's coordinate frame.

    Returns:
        A copy of ``table`` that contains each word exactly once.
    """
    groups = group_words_by_cell(table, words)
    cells = [
        replace(cell, text=join_words(group))
        for cell, group in zip(table.cells, groups, strict=True)
    ]
    return replace(table, cells=cells)
