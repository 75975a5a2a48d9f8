"""Grouping of words into text lines in reading order, by recursive XY-cut."""

from collections.abc import Sequence

import numpy as np

from .cell_text import group_lines
from .word import Word

# Gaps are in units of the median word height.
_MIN_GUTTER_WIDTH = 0.9
_MIN_SECTION_GAP = 2.8  # About two blank lines. Columns do not continue past such a gap.

# A column counts as prose if it reaches all three thresholds.
_MIN_PROSE_LINE_COUNT = 4
_MIN_PROSE_WORDS_PER_LINE = 4
_MIN_PROSE_FILL_RATIO = 0.55


def _compute_gaps(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices that sort intervals by start, and the ``n - 1`` gaps in that order."""
    order = starts.argsort(kind='stable')
    return order, starts[order][1:] - np.maximum.accumulate(stops[order])[:-1]


def _compute_vertical_gaps(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inset = 0.3 * (boxes[:, 3] - boxes[:, 1])  # The boxes of closely spaced lines overlap.
    return _compute_gaps(boxes[:, 1] + inset, boxes[:, 3] - inset)


def _is_prose(boxes: np.ndarray) -> bool:
    _, gaps = _compute_vertical_gaps(boxes)
    line_count = 1 + np.count_nonzero(gaps > 0)
    total_word_width = (boxes[:, 2] - boxes[:, 0]).sum()
    return bool(
        line_count >= _MIN_PROSE_LINE_COUNT
        and len(boxes) >= _MIN_PROSE_WORDS_PER_LINE * line_count
        and total_word_width > _MIN_PROSE_FILL_RATIO * line_count * np.ptp(boxes[:, 0::2])
    )


def _find_gutters(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices that sort boxes from the left, and that order's split points."""
    order, gaps = _compute_gaps(boxes[:, 0], boxes[:, 2])
    word_height = np.median(boxes[:, 3] - boxes[:, 1])
    return order, np.flatnonzero(gaps > _MIN_GUTTER_WIDTH * word_height) + 1


def _has_gutter(boxes: np.ndarray) -> bool:
    _, split_points = _find_gutters(boxes)
    return len(split_points) > 0


def _split_prose_columns(boxes: np.ndarray) -> list[np.ndarray]:
    """Split the box indices at each gutter that has prose on both sides."""
    order, split_points = _find_gutters(boxes)
    is_prose = np.array([_is_prose(boxes[column]) for column in np.split(order, split_points)])
    return np.split(order, split_points[is_prose[:-1] & is_prose[1:]])


def _split_region(boxes: np.ndarray) -> list[np.ndarray]:
    """Split the box indices into sections, or else prose columns, or else horizontal bands."""
    order, gaps = _compute_vertical_gaps(boxes)
    word_height = np.median(boxes[:, 3] - boxes[:, 1])
    section_ends = np.flatnonzero(gaps > _MIN_SECTION_GAP * word_height)
    if len(section_ends):
        return np.split(order, section_ends + 1)
    columns = _split_prose_columns(boxes)
    if len(columns) > 1:
        return columns

    runs: list[list[np.ndarray]] = []  # Consecutive bands with a common gutter.
    for band in np.split(order, np.flatnonzero(gaps > 0) + 1):
        if runs and _has_gutter(boxes[np.concatenate([*runs[-1][-_MIN_PROSE_LINE_COUNT:], band])]):
            runs[-1].append(band)
        else:
            runs.append([band])
    regions = []
    for run in runs:
        run_indices = np.concatenate(run)
        if len(_split_prose_columns(boxes[run_indices])) > 1:
            regions.append(run_indices)
        else:
            regions += run
    return regions


def group_words_into_lines(words: Sequence[Word], skew: float = 0) -> list[list[Word]]:
    """Group words into text lines in reading order.

    Prose is ordered column by column. Tables and forms are ordered row by row.

    Args:
        words: The words of one page, in any order.
        skew: The counterclockwise rotation in degrees that makes the lines horizontal.

    Returns:
        The words of each line, from left to right.
    """
    boxes = np.reshape([word.bbox for word in words], (-1, 4))
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
    boxes = boxes + np.tan(np.radians(skew)) * np.stack([y, -x, y, -x], 1)
    lines = []
    stack = [np.arange(len(words))] if words else []
    while stack:
        indices = stack.pop()
        regions = _split_region(boxes[indices])
        if len(regions) > 1:
            stack += [indices[region] for region in reversed(regions)]
        else:
            for line in group_lines(boxes[indices]):
                lines.append([words[index] for index in indices[line]])
    return lines
