"""Multi-scale, tiled text spotting on any inference backend."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from docmm.imaging import affine
from docmm.imaging.normalize import estimate_text_height, extract_foreground, has_light_foreground
from docmm.imaging.tiles import compute_tile_spans
from docmm.runtime.backend import InferenceBackend
from docmm.structures import Word
from docmm.structures.word import to_shapes

from .box_recognition import BoxHypotheses, BoxRecognizer
from .geometry import is_box_filled, measure_word_size, trace_outline

PAD_SIZE_DIVISOR = 16
"""The height and width of the network input are multiples of this."""

_TILE_SIZE = 2048
_TILE_OVERLAP = 512  # A word up to this many pixels long lies entirely inside some tile.
_PADDING = 8
_MIN_TILE_CONTRAST = 16  # In gray levels. A tile with a smaller range is skipped as blank.
_MAX_UPSCALED_PIXELS = 8_000_000
_PHOTOGRAPH_TARGET_PIXELS = 2_000_000
_MIN_COARSE_WORD_RATIO = 1.25  # Times `text_height`. Smaller words are left to a finer scale.
_MIN_PHOTOGRAPH_SCORE = 0.75  # Photographs produce more false positives than documents.
_MAX_OVERLAP_RATIO = 0.5  # The intersection of two words over the smaller of their areas.


class _TileSpan(NamedTuple):
    """A tile's extent on one axis. It keeps the words centered in ``[min_center, max_center)``."""

    pixels: slice
    min_center: float
    max_center: float


@dataclass
class _TileDetections:
    """The detections of one tile, in its pixels. ``origin`` is its ``(x, y)`` in the image."""

    boxes: np.ndarray
    scores: np.ndarray
    masks: np.ndarray
    origin: np.ndarray
    hypotheses: BoxHypotheses


@dataclass
class _ScaleDetections:
    """The detections of one pyramid level, which is the page resized by ``scale_factors``."""

    tiles: list[_TileDetections]
    min_height: float
    scale_factors: np.ndarray


@dataclass
class _PageDetections:
    """The detections of a page whose ``(width, height)`` is ``image_size``."""

    levels: list[_ScaleDetections]
    image_size: tuple[int, ...]
    is_photograph: bool


def _split_axis(length: int) -> list[_TileSpan]:
    """Split an axis into overlapping tiles, whose ranges of word centers partition it."""
    spans = compute_tile_spans(length, _TILE_SIZE, _TILE_OVERLAP, PAD_SIZE_DIVISOR)
    boundaries = [-np.inf, *(span.start + _TILE_OVERLAP / 2 for span in spans[1:]), np.inf]
    return [
        _TileSpan(span, *center_range)
        for span, center_range in zip(spans, itertools.pairwise(boundaries), strict=True)
    ]


def _pad_image(image: np.ndarray) -> np.ndarray:
    """Pad with the median border color, to a multiple of ``PAD_SIZE_DIVISOR``."""
    border = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])
    background = np.atleast_1d(np.median(border, 0)).tolist()
    height, width = image.shape[:2]
    bottom = _PADDING + -(height + 2 * _PADDING) % PAD_SIZE_DIVISOR
    right = _PADDING + -(width + 2 * _PADDING) % PAD_SIZE_DIVISOR
    return cv2.copyMakeBorder(
        image, _PADDING, bottom, _PADDING, right, cv2.BORDER_CONSTANT, value=background
    )


def _detect_tiles(
    recognizer: BoxRecognizer, image: np.ndarray, warnings: list[str], min_height: float
) -> list[_TileDetections]:
    """Detect the boxes taller than ``min_height`` pixels, and queue them in ``recognizer``."""
    model = recognizer.model
    padded = _pad_image(image)
    height, width = padded.shape[:2]
    detections = []
    for y_span, x_span in itertools.product(_split_axis(height), _split_axis(width)):
        tile = np.atleast_3d(padded[y_span.pixels, x_span.pixels])
        if np.ptp(tile, axis=(0, 1)).max() < _MIN_TILE_CONTRAST:
            continue
        pixels = np.ascontiguousarray(tile.transpose(2, 0, 1)[None])
        fused, *outputs = model.get_function('detect')(pixels)
        boxes, scores, masks, is_truncated = map(model.ops.to_numpy, outputs)
        if is_truncated:
            warnings.append('words may be missing: the proposals reached test_cfg.rpn.max_per_img')
        origin = np.array([x_span.pixels.start, y_span.pixels.start])
        center_x, center_y = ((boxes[:, :2] + boxes[:, 2:]) / 2 + origin).T
        keep = (x_span.min_center <= center_x) & (center_x < x_span.max_center)
        keep &= (y_span.min_center <= center_y) & (center_y < y_span.max_center)
        keep &= scores >= recognizer.settings['box_score_threshold']
        keep &= boxes[:, 3] - boxes[:, 1] > min_height
        boxes = boxes[keep]
        scores = scores[keep]
        masks = masks[keep]
        # This matches training. A low probability at the border would mask out a character.
        masks[is_box_filled(masks)] = 1
        hypotheses = recognizer.add_boxes(fused, boxes, masks)
        detections.append(_TileDetections(boxes, scores, masks, origin - _PADDING, hypotheses))
    return detections


def _iter_words(
    recognizer: BoxRecognizer,
    tiles: list[_TileDetections],
    warnings: list[str],
    min_height: float,
    keep_low_confidence: bool,
) -> Iterator[Word]:
    """Decode the pending boxes, and yield the words of ``tiles`` in pixels of their image."""
    recognizer.decode_pending()
    for tile in tiles:
        for index, hypothesis in sorted(tile.hypotheses.items()):
            text = recognizer.decode_text(hypothesis)
            confidence = np.exp(hypothesis.log_probabilities).mean()
            is_low_confidence = confidence < recognizer.settings['text_score_threshold']
            if not text.strip() or (is_low_confidence and not keep_low_confidence):
                continue
            polygon = trace_outline(tile.masks[index], tile.boxes[index]) + tile.origin
            if measure_word_size(polygon, len(text)) > min_height:
                score = float(tile.scores[index] * confidence)
                yield Word(tuple(polygon.ravel().tolist()), text, score)
                if not hypothesis.is_finished:
                    warnings.append(f'a word was truncated at the limit of {len(text)} characters')


def spot_single_scale(model: InferenceBackend, image: np.ndarray) -> list[Word]:
    """Spot the words of an image without resizing it.

    Args:
        model: The backend of a spotter.
        image: uint8, with as many channels as the model has.

    Returns:
        The words in pixels of ``image``, including duplicates and those of low confidence.
    """
    recognizer = BoxRecognizer(model)
    tiles = _detect_tiles(recognizer, image, [], min_height=0)
    return list(_iter_words(recognizer, tiles, [], min_height=0, keep_low_confidence=True))


def _is_photograph(image: np.ndarray) -> bool:
    """Test for the lack of a dominant background intensity, or of two for a shaded table."""
    histogram = np.bincount(image[::3, ::3].ravel() // 8)
    return bool(np.sort(histogram)[-3:].sum() < 0.6 * histogram.sum())


def _choose_scales(model: InferenceBackend, image: np.ndarray, is_photograph: bool) -> list[float]:
    """Choose a scale for the dominant text height, then decreasing scales for larger text."""
    settings = model.settings
    height, width = image.shape[:2]
    max_scale = max(1, (_MAX_UPSCALED_PIXELS / (height * width)) ** 0.5)
    if settings['short_side']:
        return [min(settings['short_side'] / min(height, width), max_scale)]
    target_height = settings['text_height']
    scale = target_height / (estimate_text_height(extract_foreground(image)) or target_height)
    scale_step = 0.5
    # Large text can dominate a page, such as a poster, that also has small text.
    while scale < 0.5 * min(1, 1600 / max(height, width)):
        scale *= 2
    if is_photograph:  # Its text has many sizes, and its connected components predict them badly.
        scale = max(scale, min(1.5, (_PHOTOGRAPH_TARGET_PIXELS / (height * width)) ** 0.5))
        scale_step **= 0.5
    scales = [min(scale, max_scale, 3)]
    while scales[-1] * min(height, width) > 3 * target_height:
        scales.append(scales[-1] * scale_step)
    return scales


def suppress_duplicate_words(words: list[Word]) -> list[Word]:
    """Apply non-maximum suppression to word polygons.

    Scores are weighted by text length, so that a complete word outranks a fragment of it.

    Args:
        words: Words in one coordinate frame.

    Returns:
        The remaining words, by decreasing weighted score.
    """
    words = sorted(words, key=lambda word: -word.score * len(word.text) ** 0.1)
    shapes = to_shapes(words)
    pairs = shapely.STRtree(shapes).query(shapes)
    higher, lower = pairs[:, pairs[0] < pairs[1]]  # The higher and lower ranked index of each pair.
    areas = shapely.area(shapes)
    intersections = shapely.area(shapely.intersection(shapes[higher], shapes[lower]))
    is_duplicate = intersections > _MAX_OVERLAP_RATIO * np.minimum(areas[higher], areas[lower])
    duplicates = zip(higher[is_duplicate].tolist(), lower[is_duplicate].tolist(), strict=True)
    suppressed = set()
    for higher_index, lower_index in sorted(duplicates):
        if higher_index not in suppressed:
            suppressed.add(lower_index)
    return [word for index, word in enumerate(words) if index not in suppressed]


def _detect_page(
    recognizer: BoxRecognizer, image: np.ndarray, warnings: list[str]
) -> _PageDetections:
    """Detect the boxes of a page at every scale, and queue them in ``recognizer``."""
    if has_light_foreground(np.dstack([image] * 3) if image.ndim == 2 else image):
        image = 255 - image  # Most of the training data is dark text on a light background.
    if image.ndim == 3 and recognizer.settings['channels'] == 1:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    is_photograph = _is_photograph(image)
    levels = []
    for level, scale in enumerate(_choose_scales(recognizer.model, image, is_photograph)):
        resized, matrix = affine.resize_image(image, scale, scale)
        min_height = _MIN_COARSE_WORD_RATIO * recognizer.settings['text_height'] if level else 0
        tiles = _detect_tiles(recognizer, resized, warnings, min_height)
        levels.append(_ScaleDetections(tiles, min_height, matrix.diagonal()))
    return _PageDetections(levels, image.shape[1::-1], is_photograph)


def _recognize_page(
    recognizer: BoxRecognizer, page: _PageDetections, warnings: list[str], keep_low_confidence: bool
) -> list[Word]:
    """Merge the words of all scales, in pixels of the page."""
    words = []
    for level in page.levels:
        for word in _iter_words(
            recognizer, level.tiles, warnings, level.min_height, keep_low_confidence
        ):
            polygon = np.reshape(word.polygon, (-1, 2)) / level.scale_factors
            polygon = polygon.clip(0, page.image_size)
            words.append(replace(word, polygon=tuple(polygon.ravel().tolist())))
    if page.is_photograph and not keep_low_confidence:
        words = [word for word in words if word.score >= _MIN_PHOTOGRAPH_SCORE]
    return suppress_duplicate_words(words)


def spot_pages(
    model: InferenceBackend,
    images: Sequence[np.ndarray],
    warnings: Sequence[list[str]],
    keep_low_confidence: bool = False,
) -> list[list[Word]]:
    """Detect and recognize the words of pages, at the scales that suit each page.

    Args:
        model: The backend of a spotter.
        images: uint8 grayscale ``(H, W)`` or RGB ``(H, W, 3)`` pages.
        warnings: For each page, a list to which its warnings are appended.
        keep_low_confidence: Keep the words that fall below the text and photograph thresholds.

    Returns:
        The words of each page, in its pixels.
    """
    recognizer = BoxRecognizer(model)
    # Detect on all pages first, so that their boxes share decoding batches.
    pages = [
        _detect_page(recognizer, image, page_warnings)
        for image, page_warnings in zip(images, warnings, strict=True)
    ]
    return [
        _recognize_page(recognizer, page, page_warnings, keep_low_confidence)
        for page, page_warnings in zip(pages, warnings, strict=True)
    ]
