"""Finds the right angle by which a page must be rotated clockwise for its text to be upright.

A line classifier accepts a clearly upright page. Any other rotation needs two sources that agree:
the classifier, and either the text layer or a recognizer that reads the text better that way.
"""

import itertools
import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from docmm.imaging.text_segments import TextSegment, crop_segment, iter_text_segments, rotate_glyphs
from docmm.structures import Word

type LineClassifier = Callable[[np.ndarray], float]
"""Maps a line image to the log-odds that it is upright and not upside down."""

type LineRecognizer = Callable[[np.ndarray], tuple[str, float]]
"""Maps a line image to its text and score."""

_SEARCH_PIXELS = 1_000_000  # A larger page is downscaled to about this size.
_COVERAGE_PIXELS = 150_000
_QUICK_SAMPLE_COUNT = 12
_SAMPLE_COUNT = 32
_CONFIDENT_LOG_ODDS = 3.0
_MIN_FRACTION = 0.25  # of a page's text, for a rotation to be considered
_MIN_CONFIDENT_FRACTION = (
    0.15  # of all samples; photographs have few that the classifier is sure of
)
_MIN_LEGIBLE_SCORE = 0.92
_MIN_SPARSE_SCORE = 0.97  # replaces it when fewer votes are required
_MIN_EAST_ASIAN_SCORE = 0.8  # Upside down, these glyphs are not recognized at all.
_MIN_SCORE_MARGIN = 0.12  # between a line and the same line upside down
_REQUIRED_VOTES = 3


@dataclass(frozen=True)
class Orientation:
    """The orientation of a page.

    Attributes:
        rotation: 0, 90, 180 or 270: the clockwise rotation in degrees that makes the text upright.
        is_ambiguous: The page has text whose orientation was not determined. ``rotation`` is 0.
    """

    rotation: int = 0
    is_ambiguous: bool = False


@dataclass
class _Sample:
    """A text segment, classified on demand."""

    gray: np.ndarray
    segment: TextSegment
    classify_line: LineClassifier

    @cached_property
    def line(self) -> np.ndarray:
        return crop_segment(self.gray, self.segment)

    @cached_property
    def log_odds(self) -> float:
        return self.classify_line(self.line)

    @property
    def is_confident(self) -> bool:
        return abs(self.log_odds) >= _CONFIDENT_LOG_ODDS

    @property
    def rotation(self) -> int:
        """The rotation that the classifier prefers."""
        return (270 * self.segment.is_vertical + 180 * (self.log_odds < 0)) % 360

    def get_line(self, rotation: int) -> np.ndarray:
        """Return the line as it appears after the page is rotated by ``rotation``."""
        return self.line if rotation in (0, 270) else cv2.rotate(self.line, cv2.ROTATE_180)

    def get_log_odds(self, rotation: int) -> float:
        """Return the log-odds of ``rotation`` against its opposite."""
        return self.log_odds if rotation in (0, 270) else -self.log_odds


def _rank_rotations(counts: Counter[int]) -> list[int]:
    """Order the rotations that have enough of ``counts``, the most plausible first."""
    rotations = [
        rotation
        for rotation, count in counts.most_common()
        if count >= _MIN_FRACTION * counts.total()
    ]
    # Sideways tables and column headers conventionally run from bottom to top.
    return sorted(
        rotations, key=lambda rotation: (rotation != 0, (rotation + 90) % 360 not in rotations)
    )


def compute_text_layer_rotation(words: Iterable[Word]) -> int | None:
    """Find a page's rotation from the writing direction of its words.

    Args:
        words: Words whose polygon's first edge runs along the text.

    Returns:
        The clockwise rotation in degrees, or None if no word is aligned with an axis.
    """
    counts: Counter[int] = Counter()
    for word in words:
        x1, y1, x2, y2 = word.polygon[:4]
        quarter_turns = math.atan2(y1 - y2, x2 - x1) / (math.pi / 2)
        if word.text and abs(quarter_turns - round(quarter_turns)) < 0.2:
            counts[round(quarter_turns) % 4 * 90] += len(word.text)
    return next(iter(_rank_rotations(counts)), None)


def _is_clearly_upright(samples: Sequence[_Sample]) -> bool:
    """Run a sequential test, which classifies four lines of a typical page."""
    horizontal = [sample for sample in samples if not sample.segment.is_vertical]
    if not horizontal or len(horizontal) < 0.6 * len(samples):
        return False
    threshold = _CONFIDENT_LOG_ODDS * min(len(samples), 4)
    evidence = 0.0
    for sample in horizontal:
        evidence += np.clip(sample.log_odds, -2 * _CONFIDENT_LOG_ODDS, _CONFIDENT_LOG_ODDS)
        # The first samples of a sparse page may all be misleading, such as 10 for 01.
        if abs(evidence) >= threshold and len(samples) == _QUICK_SAMPLE_COUNT:
            break
    return bool(evidence >= threshold)


def _count_east_asian_characters(text: str) -> int:
    return sum(unicodedata.east_asian_width(character) == 'W' for character in text)


def _is_legible(text: str, score: float, min_score: float) -> bool:
    east_asian_count = _count_east_asian_characters(text)
    if east_asian_count >= 4:
        return score >= _MIN_EAST_ASIAN_SCORE
    length = sum(map(str.isalnum, text)) + east_asian_count
    return score >= min_score and length >= 3 and len(set(text)) > 1


def _read_sample(
    sample: _Sample,
    rotation: int,
    recognize_line: LineRecognizer,
    min_score: float,
    allow_unknown_script: bool,
) -> int | None:
    """Return the rotation that recognizing ``sample`` at ``rotation`` confirms, if any."""
    line = sample.get_line(rotation)
    opposite_line = sample.get_line((rotation + 180) % 360)
    text, score = recognize_line(line)
    if allow_unknown_script and len(text) <= 1:
        # The recognizer skips upright letters that it lacks, such as Cyrillic ones, but it outputs
        # noise for the same letters upside down.
        opposite_text, opposite_score = recognize_line(opposite_line)
        return rotation if len(opposite_text) >= 4 and opposite_score < 0.5 else None
    if not _is_legible(text, score, min_score):
        return None
    if _count_east_asian_characters(text) > len(text) / 2:
        # The recognizer reads glyphs that are upright or, as in a column, rotated counterclockwise.
        clockwise_score, counterclockwise_score = (
            recognize_line(rotate_glyphs(line, quarter_turns))[1] for quarter_turns in (-1, 1)
        )
        if abs(clockwise_score - counterclockwise_score) < _MIN_SCORE_MARGIN:
            return None if rotation == 270 else rotation  # 270 may be an upright page of columns.
        return (rotation + 90) % 360 if clockwise_score > counterclockwise_score else rotation
    return rotation if score - recognize_line(opposite_line)[1] >= _MIN_SCORE_MARGIN else None


def _verify_rotation(
    samples: Sequence[_Sample], rotation: int, recognize_line: LineRecognizer
) -> int | None:
    """Recognize the samples that best support ``rotation``, and return what they confirm."""
    aligned = [sample for sample in samples if sample.segment.is_vertical == (rotation % 180 > 0)]
    aligned.sort(key=lambda sample: -sample.get_log_odds(rotation))
    support_count = sum(sample.get_log_odds(rotation) >= _CONFIDENT_LOG_ODDS for sample in aligned)
    allow_unknown_script = support_count >= _SAMPLE_COUNT / 2
    # An image of a few words has fewer samples than the usual number of votes.
    required_votes = min(_REQUIRED_VOTES, math.ceil(len(samples) / 3))
    min_score = _MIN_LEGIBLE_SCORE if required_votes == _REQUIRED_VOTES else _MIN_SPARSE_SCORE
    votes: Counter[int] = Counter()
    initial_budget = max(3, support_count // 3)  # Each vote extends it.
    for sample_count, sample in enumerate(aligned, 1):
        vote = _read_sample(sample, rotation, recognize_line, min_score, allow_unknown_script)
        if vote is not None:
            votes[vote] += 1
            if 2 * votes[vote] - votes.total() >= required_votes:
                return vote
        elif sample_count >= initial_budget + 4 * votes.total():
            break
    return None


def _iter_search_settings(gray: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Yield the page in each polarity with a reduction factor, the most likely setting first."""
    reduction = max(1, round((gray.size / _SEARCH_PIXELS) ** 0.5))
    is_dark = np.median(gray[::16, ::16]) < 100
    likely = 255 - gray if is_dark else gray
    yield likely, reduction
    yield 255 - likely, reduction
    # Small print needs a finer scale. Large or dot-matrix letters need a coarser one.
    if reduction > 1:
        yield likely, reduction // 2
    yield likely, 2 * reduction


def _has_text_lines(samples: Sequence[_Sample]) -> bool:
    """Distinguish parallel lines of text from the textures of a photograph."""
    if len(samples) < 3:
        return False
    vertical_fraction = np.mean([sample.segment.is_vertical for sample in samples])
    confident_fraction = np.mean([sample.is_confident for sample in samples])
    pixels = samples[0].gray[::8, ::8]
    background_fraction = np.mean(np.abs(pixels - np.median(pixels)) < 20)
    is_parallel = not 0.15 < vertical_fraction < 0.85
    return is_parallel and bool(confident_fraction >= 0.4 or background_fraction >= 0.7)


def _has_page_coverage(words: Sequence[Word], image: np.ndarray) -> bool:
    """Test whether ``words`` hold much of the page's detail, unlike a header stamped on a scan."""
    step = max(1, round((image.shape[0] * image.shape[1] / _COVERAGE_PIXELS) ** 0.5))
    pixels = image[::step, ::step, 1] if image.ndim == 3 else image[::step, ::step]
    # A mixed second derivative ignores ruling lines and the borders of shaded regions.
    is_detail = np.abs(np.diff(np.diff(pixels.astype(np.int16), axis=0), axis=1)) > 60
    detail_count = np.count_nonzero(is_detail)
    for word in words:
        x1, y1, x2, y2 = (max(int(coordinate / step), 1) for coordinate in word.bbox)
        is_detail[y1 - 1 : y2 + 1, x1 - 1 : x2 + 1] = False
    return bool(np.count_nonzero(is_detail) < 0.6 * detail_count)


def detect_orientation(
    image: np.ndarray,
    classify_line: LineClassifier,
    recognize_line: LineRecognizer,
    words: Sequence[Word] = (),
) -> Orientation:
    """Find the orientation of a page. A page with a quarter of its text upright is upright.

    Args:
        image: A uint8 page, RGB or grayscale.
        classify_line: The classifier, which runs on a few lines unless ``words`` are upright.
        recognize_line: The recognizer, which runs only if the other sources do not decide.
        words: The visible words of a text layer, in pixels of ``image``.

    Returns:
        The orientation. Its rotation is 0 for a page without text.
    """
    layer_rotation = compute_text_layer_rotation(words)
    if layer_rotation is not None and not _has_page_coverage(words, image):
        layer_rotation = None
    # Any other direction is checked, because a font's own matrix may rotate its glyphs back.
    if layer_rotation == 0:
        return Orientation()
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    is_ambiguous = False
    for polarized, reduction in _iter_search_settings(gray):
        stream = (
            _Sample(polarized, segment, classify_line)
            for segment in iter_text_segments(polarized, reduction)
        )
        samples = list(itertools.islice(stream, _QUICK_SAMPLE_COUNT))
        if layer_rotation is None and _is_clearly_upright(samples):
            return Orientation()
        samples += itertools.islice(stream, _SAMPLE_COUNT - len(samples))
        counts = Counter(sample.rotation for sample in samples if sample.is_confident)
        for rotation in _rank_rotations(counts):
            if rotation == layer_rotation:
                return Orientation(rotation)
            if counts[rotation] < _MIN_CONFIDENT_FRACTION * len(samples):
                continue
            if (verified := _verify_rotation(samples, rotation, recognize_line)) is not None:
                return Orientation(verified)
        is_ambiguous |= _has_text_lines(samples)
        if is_ambiguous and len(samples) == _SAMPLE_COUNT:
            break
    if layer_rotation is not None:
        return Orientation(layer_rotation)
    return Orientation(is_ambiguous=is_ambiguous)
