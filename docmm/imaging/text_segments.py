"""Samples short runs of characters from a page, along both axes, by connected components."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import cv2
import numpy as np

_MIN_CONTRAST = 10  # gray levels between a stroke and its local mean
_MIN_THICKNESS = 4  # pixels of the mask
_SEARCH_RADIUS = 4.5  # along the text on each side of a seed, in multiples of its thickness
_MIN_ASPECT_RATIO = 1.7
_MAX_ASPECT_RATIO = 6
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class TextSegment:
    """A few consecutive characters of a text line.

    Attributes:
        bbox: ``(x1, y1, x2, y2)`` in pixels of the page.
        is_vertical: Whether the line runs along the y axis.
    """

    bbox: tuple[int, int, int, int]
    is_vertical: bool


@dataclass(frozen=True)
class _Chain:
    """Adjacent components. ``start`` and ``end`` are along the text; ``gap`` is a median."""

    start: int
    top: int
    end: int
    bottom: int
    gap: float | None


def _binarize_strokes(gray: np.ndarray) -> np.ndarray:
    """Threshold dark strokes halfway between the local mean and the local minimum."""
    mean = cv2.blur(gray, (25, 25))
    minimum = cv2.erode(gray, np.ones((9, 9), np.uint8))
    threshold = cv2.min(
        cv2.addWeighted(mean, 0.65, minimum, 0.35, 0), cv2.subtract(mean, _MIN_CONTRAST)
    )
    return cv2.compare(gray, threshold, cv2.CMP_LT)


def _find_components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the boxes of character-like components, shape ``(4, n)``, and their fill ratios."""
    stats = cv2.connectedComponentsWithStatsWithAlgorithm(mask, 8, cv2.CV_32S, cv2.CCL_BBDT)[2]
    x, y, width, height, area = stats[1:].T
    long_side = np.maximum(width, height)
    fill_ratios = area / width / height
    # Exclude dots, ruling lines and frames.
    is_character = (
        (long_side >= _MIN_THICKNESS)
        & (long_side < 16 * np.minimum(width, height))
        & (fill_ratios > 0.12)
    )
    return np.stack([x, y, x + width, y + height])[:, is_character], fill_ratios[is_character]


def _build_chain(boxes: np.ndarray, seed_index: int, fill_ratio: float) -> _Chain | None:
    """Chain a component to its neighbors along the first coordinate, if they resemble text."""
    seed = boxes[:, seed_index].tolist()
    max_gap = 1.1 * (seed[3] - seed[1])
    members: list[list[int]] = []
    end = 0
    for box in _find_band(boxes, seed):
        if box[0] - end > max_gap:
            if box[0] > seed[0]:
                break
            members = []
        members.append(box)
        end = max(end, box[2])
    starts, tops, ends, bottoms = zip(*members, strict=True)
    top = min(tops)
    bottom = max(bottoms)
    thickness = bottom - top
    if thickness < _MIN_THICKNESS or end - starts[0] < _MIN_ASPECT_RATIO * thickness:
        return None
    if len(members) == 1:  # A word whose letters touch, unless it is a solid bar.
        return _Chain(starts[0], top, end, bottom, None) if fill_ratio < 0.75 else None
    gap = median(second[0] - first[2] for first, second in pairwise(members))
    # Words that are stacked in a column are short along the chain, and far apart.
    mean_length = (sum(ends) - sum(starts)) / len(members)
    if mean_length < 0.28 * thickness or gap > 0.6 * thickness or gap > mean_length:
        return None
    return _Chain(starts[0], top, end, bottom, gap)


def _find_band(boxes: np.ndarray, seed: list[int]) -> list[list[int]]:
    """Select the ``boxes``, shape ``(4, n)``, in line with ``seed`` along the first coordinate."""
    start, top, end, bottom = boxes
    thickness = seed[3] - seed[1]
    radius = int(_SEARCH_RADIUS * thickness)
    is_near = (top < seed[3]) & (bottom > seed[1])
    is_near &= (start < seed[2] + radius) & (end > seed[0] - radius)
    return sorted(
        box
        for box in boxes[:, is_near].T.tolist()
        if box[3] - box[1] <= 2 * thickness
        and min(box[3], seed[3]) - max(box[1], seed[1]) >= 0.5 * thickness
    )


def _is_vertical(horizontal: _Chain, vertical: _Chain) -> bool:
    """Choose between the two chains of a seed: letters are closer to each other than lines are."""
    if horizontal.gap is None or vertical.gap is None or horizontal.gap == vertical.gap:
        return vertical.end - vertical.start > horizontal.end - horizontal.start
    return vertical.gap < horizontal.gap


def _is_isolated(mask: np.ndarray, chain: _Chain) -> bool:
    """Test whether the rows beside ``chain`` are nearly empty, as those beside a text line are."""
    margin = max(1, (chain.bottom - chain.top) // 5)
    strip = mask[:, chain.start : chain.end]
    inside = np.count_nonzero(strip[chain.top : chain.bottom]) / (chain.bottom - chain.top)
    above = np.count_nonzero(strip[max(chain.top - margin, 0) : chain.top])
    below = np.count_nonzero(strip[chain.bottom : chain.bottom + margin])
    return bool(min(above, below) < 0.2 * inside * margin)


def _sample_seeds(boxes: np.ndarray, seed_count: int) -> np.ndarray:
    """Choose component indices such that every prefix is spread over the page."""
    sizes = np.minimum(boxes[2] - boxes[0], boxes[3] - boxes[1])
    # Weighting by size suppresses speckles, and the cap keeps a figure from dominating.
    weights = np.minimum(sizes, 12).astype(float) ** 2
    cumulative_weights = weights.cumsum()
    fractions = (0.5 + _GOLDEN_RATIO * np.arange(seed_count)) % 1
    seeds = np.searchsorted(cumulative_weights, fractions * cumulative_weights[-1])
    return np.array(list(dict.fromkeys(seeds.tolist())))


def iter_text_segments(
    gray: np.ndarray, reduction: int = 1, seed_count: int = 192
) -> Iterator[TextSegment]:
    """Sample segments of dark text lazily, in proportion to the amount of text along each axis.

    Args:
        gray: A uint8 page of shape ``(height, width)``.
        reduction: The integer factor by which the page is downscaled for the search.
        seed_count: The maximum number of components from which a segment is grown.

    Yields:
        Segments that do not overlap much, in a deterministic order.
    """
    height, width = (side // reduction for side in gray.shape)
    if min(height, width) < _MIN_THICKNESS:
        return
    cropped = gray[: height * reduction, : width * reduction]
    mask = _binarize_strokes(cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA))
    boxes, fill_ratios = _find_components(mask)
    if not len(fill_ratios):
        return
    transposed_boxes = boxes[[1, 0, 3, 2]]
    centers = (boxes[:2] + boxes[2:]).T / 2
    is_covered = np.zeros(mask.shape, bool)
    for seed in _sample_seeds(boxes, seed_count).tolist():
        center_x, center_y = centers[seed].astype(int).tolist()
        if is_covered[center_y, center_x]:
            continue
        horizontal = _build_chain(boxes, seed, fill_ratios[seed])
        vertical = _build_chain(transposed_boxes, seed, fill_ratios[seed])
        if horizontal and vertical:
            is_vertical = _is_vertical(horizontal, vertical)
        else:
            is_vertical = vertical is not None
        chain = vertical if is_vertical else horizontal
        if not chain or not _is_isolated(mask.T if is_vertical else mask, chain):
            continue
        if is_vertical:
            x1, y1, x2, y2 = chain.top, chain.start, chain.bottom, chain.end
        else:
            x1, y1, x2, y2 = chain.start, chain.top, chain.end, chain.bottom
        is_covered[y1:y2, x1:x2] = True
        yield TextSegment(
            (x1 * reduction, y1 * reduction, x2 * reduction, y2 * reduction), is_vertical
        )


def crop_segment(gray: np.ndarray, segment: TextSegment) -> np.ndarray:
    """Crop a segment with a margin, at full contrast.

    Args:
        gray: The page on which ``segment`` was found.
        segment: The segment.

    Returns:
        A uint8 horizontal line image. A vertical segment is rotated 90 degrees counterclockwise.
    """
    x1, y1, x2, y2 = segment.bbox
    margin = max(1, round(0.15 * min(x2 - x1, y2 - y1)))
    crop = gray[max(y1 - margin, 0) : y2 + margin, max(x1 - margin, 0) : x2 + margin]
    crop = np.rot90(crop) if segment.is_vertical else crop
    excess = max(crop.shape[1] - _MAX_ASPECT_RATIO * len(crop), 0) // 2
    crop = np.ascontiguousarray(crop[:, excess : crop.shape[1] - excess])
    return cv2.normalize(crop, crop.copy(), 0, 255, cv2.NORM_MINMAX)


def rotate_glyphs(line: np.ndarray, quarter_turns: int) -> np.ndarray:
    """Rotate each glyph of a line of square glyphs about its own center.

    Args:
        line: The result of :func:`crop_segment`, for East Asian text.
        quarter_turns: The counterclockwise rotation, in multiples of 90 degrees.

    Returns:
        A line of the same height, without the incomplete glyphs at its ends.
    """
    height, width = line.shape
    if width < 2 * height:
        return line
    # The glyphs have a constant pitch. The best boundaries fall on the lightest columns.
    brightness = line.mean(0)
    boundaries = max(
        (
            np.arange(offset, width - 0.5, pitch).astype(int)
            for pitch in np.linspace(0.65, 1, 29) * height
            for offset in np.linspace(0, pitch, 24, endpoint=False)
        ),
        key=lambda columns: brightness[columns].mean(),
    )
    side = int(np.diff(boundaries).min())
    top = (height - side) // 2
    glyphs = [
        np.rot90(line[top : top + side, x : x + side], quarter_turns) for x in boundaries[:-1]
    ]
    return np.pad(np.hstack(glyphs), top, constant_values=255)
