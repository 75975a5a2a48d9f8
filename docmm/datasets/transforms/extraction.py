"""Transforms for field extraction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import override

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from docmm.imaging import affine
from docmm.imaging.degrade import degrade_image
from docmm.processing.extraction.preprocess import SIZE_DIVISOR, normalize_document
from docmm.registry import TRANSFORMS
from docmm.structures import Box, Word
from docmm.structures.data_sample import DocumentDataSample
from docmm.structures.labels import FieldsLabel
from docmm.structures.record import iter_leaves, make_key_token
from docmm.structures.word import to_box

from .loading import Results, create_rng, pack_inputs, replace_image, sample_stretch

_DEGRADATION_TEXT_HEIGHT = 9  # pixels; bounds the strength of `degrade_image`


def _draw_blank_page(rng: np.random.Generator) -> np.ndarray:
    """Return a grayscale page with only punch holes, fold lines and dark edges."""
    size = rng.integers(200, 700, 2)
    image = np.full(size[::-1], rng.integers(200, 256), np.uint8)
    for _ in range(rng.integers(1, 6)):
        intensity = int(rng.integers(160))
        center = rng.integers(size)
        if rng.random() < 0.6:
            thickness = int(rng.choice((cv2.FILLED, cv2.FILLED, 2)))
            radius = int(rng.integers(2, 16))
            cv2.circle(image, center.tolist(), radius, intensity, thickness, cv2.LINE_AA)
        else:
            offset = np.eye(2, dtype=int)[rng.integers(2)] * 1000 + rng.integers(-20, 20, 2)
            if rng.random() >= 0.6:
                center[:] = 0  # A line through the origin forms a dark edge.
            endpoints = (center - offset).tolist(), (center + offset).tolist()
            cv2.line(image, *endpoints, intensity, int(rng.integers(1, 16)), cv2.LINE_AA)
    return image


@TRANSFORMS.register_module()
class BlankPage(BaseTransform):
    """Randomly replaces a training sample with a blank scan, so the model does not hallucinate.

    The scan has punch holes, fold lines and dark edges, which resemble characters after
    normalization. A sample without field labels is never replaced.

    Args:
        prob: The probability of replacement.
    """

    def __init__(self, prob: float) -> None:
        self.prob = prob

    @override
    def transform(self, results: Results) -> Results:
        rng = create_rng()
        label = results['label']
        if rng.random() >= self.prob or label['fields'] is None:
            return results
        image = _draw_blank_page(rng)
        if rng.random() < 0.6:
            image = degrade_image(image, rng, _DEGRADATION_TEXT_HEIGHT)
        questions = [{'question': entry['question'], 'answers': []} for entry in label['questions']]
        results['label'] = FieldsLabel({}).to_dict() | {'questions': questions}
        results.update(img=image, img_shape=image.shape, ori_shape=image.shape)
        return results


@TRANSFORMS.register_module()
class NormalizeDocument(BaseTransform):
    """Deskews and scales a page, crops it to its foreground, and sets its background to 0.

    Args:
        text_height: The target text height in pixels.
        max_pixels: A result with more pixels is downscaled to this count.
        jitter: For training, the maximum absolute natural logarithm of an additional random scale
            factor along each axis.
        degradation_probability: For training, the probability of adding scan artifacts.
    """

    def __init__(
        self,
        text_height: float,
        max_pixels: int,
        jitter: float = 0.0,
        degradation_probability: float = 0.0,
    ) -> None:
        self.text_height = text_height
        self.max_pixels = max_pixels
        self.jitter = jitter
        self.degradation_probability = degradation_probability

    @override
    def transform(self, results: Results) -> Results:
        image = results['img']
        if self.degradation_probability and np.random.random() < self.degradation_probability:
            image = degrade_image(image, create_rng(), _DEGRADATION_TEXT_HEIGHT)
        stretch = sample_stretch(self.jitter)
        image, matrix, _ = normalize_document(image, self.text_height, self.max_pixels, stretch)
        return replace_image(results, image, matrix)


@TRANSFORMS.register_module()
class RandomStrip(BaseTransform):
    """For pre-training, crops a horizontal strip of a normalized page and keeps only line labels.

    Args:
        height: The strip's height in pixels, a multiple of 32.
    """

    def __init__(self, height: int) -> None:
        self.height = height

    @override
    def transform(self, results: Results) -> Results:
        image = results['img']
        top = np.random.randint(max(len(image) - self.height, 0) + 1)
        results['label'] = {key: results['label'][key] for key in ('lines', 'caseless')}
        return replace_image(
            results, image[top : top + self.height], affine.make_scale_matrix(1, 1, (0, -top))
        )


def _assign_rows_to_bands(lines: Sequence[Word], image_height: int) -> np.ndarray:
    """Return the band index of each pixel row. Bands meet in the middle of the gaps in the text."""
    y = np.arange(image_height)
    _, tops, _, bottoms = np.array([line.bbox for line in lines]).T
    has_text = (abs(y[:, None] - (tops + bottoms) / 2) < 0.35 * (bottoms - tops)).any(1)
    edges = np.flatnonzero(np.diff(has_text, prepend=False, append=False))
    gap_centers = (edges[1:-1:2] + edges[2::2]) / 2
    return np.searchsorted(gap_centers, y)


def _find_box_bands(box: Box, row_bands: np.ndarray) -> np.ndarray:
    """Return the indices of the bands that ``box`` overlaps."""
    _, top, _, bottom = box
    inset = min(5, (bottom - top) / 2)  # A loose box extends into the adjacent band.
    first, last = row_bands[np.clip([int(top + inset), int(bottom - inset)], 0, len(row_bands) - 1)]
    return np.arange(first, max(first, last) + 1)


def _remove_bands_from_label(
    label: FieldsLabel, row_bands: np.ndarray, is_band_kept: np.ndarray
) -> FieldsLabel:
    """Drop the questions and lines of removed bands, and shift the remaining boxes up."""
    removed_row_counts = np.cumsum(~is_band_kept[row_bands])

    def shift_box(box: Box) -> Box:
        first_row = np.searchsorted(row_bands, _find_box_bands(box, row_bands)[0])
        offset = removed_row_counts[first_row]
        return to_box(np.subtract(box, (0, offset, 0, offset)))

    def is_kept(box: Box) -> bool:
        return is_band_kept[_find_box_bands(box, row_bands)].all()

    return replace(
        label,
        boxes={key: list(map(shift_box, boxes)) for key, boxes in label.boxes.items()},
        questions=[
            replace(question, boxes=list(map(shift_box, question.boxes)))
            for question in label.questions
            if all(map(is_kept, question.boxes))
        ],
        lines=[
            Word.from_box(shift_box(line.bbox), line.text)
            for line in label.lines
            if is_kept(line.bbox)
        ],
    )


@TRANSFORMS.register_module()
class RandomTextLineDrop(BaseTransform):
    """For training, removes random text lines from a page, which varies its layout and saves time.

    Lines that contain a field are kept, and adjacent lines are dropped with a lower probability.
    A page is unchanged if it has no line labels, or if a field or an answer has no box.

    Args:
        drop_probability_range: The range from which each page samples the probability that any
            other line is *dropped*.
    """

    def __init__(self, drop_probability_range: tuple[float, float]) -> None:
        self.drop_probability_range = drop_probability_range

    @override
    def transform(self, results: Results) -> Results:
        label = FieldsLabel.from_dict(results['label'])
        has_field_boxes = label.boxes.keys() == (label.fields or {}).keys()
        has_answer_boxes = all(
            question.boxes or not question.answers for question in label.questions
        )
        if not (label.lines and has_field_boxes and has_answer_boxes):
            return results
        label = affine.map_fields_label(label, results['matrix'])
        row_bands = _assign_rows_to_bands(label.lines, len(results['img']))
        has_field = np.zeros(row_bands[-1] + 1, bool)
        for box in chain(*label.boxes.values()):
            has_field[_find_box_bands(box, row_bands)] = True
        is_adjacent = np.convolve(has_field, [1, 0, 1])[1:-1] > 0
        base_probability = np.random.uniform(*self.drop_probability_range)
        drop_probabilities = base_probability * np.where(is_adjacent, 0.4, 1)
        is_band_kept = has_field | (np.random.random(len(has_field)) >= drop_probabilities)

        results['label'] = _remove_bands_from_label(label, row_bands, is_band_kept).to_dict()
        image = results['img'][is_band_kept[row_bands]]
        padding = -len(image) % SIZE_DIVISOR if len(image) else SIZE_DIVISOR
        image = np.pad(image, ((0, padding), (0, 0)))
        results.update(img=image, img_shape=image.shape, matrix=affine.make_scale_matrix(1, 1))
        return results


@TRANSFORMS.register_module()
class PackDocumentInputs(BaseTransform):
    """Packs ``inputs``, uint8 of shape ``(1, height, width)``, and a ``DocumentDataSample``.

    ``gt_label`` is in pixels of ``inputs``, without lines that cross its top or bottom border.
    """

    @staticmethod
    def tokenize_label(label: dict) -> Iterator[str]:
        """List the tokens that a model's vocabulary needs for a label.

        Args:
            label: A serialized ``FieldsLabel``.

        Yields:
            The token of each key on the path to each value.
        """
        for path, _ in iter_leaves(label['fields']):
            yield from (make_key_token(key, depth > 0) for depth, key in enumerate(path))

    @override
    def transform(self, results: Results) -> Results:
        packed = pack_inputs(results, DocumentDataSample)
        label = affine.map_fields_label(FieldsLabel.from_dict(results['label']), results['matrix'])
        tolerance = 3  # pixels
        max_y = results['img_shape'][0] + tolerance
        lines = [line for line in label.lines if line.bbox[1] > -tolerance and line.bbox[3] < max_y]
        packed['data_samples'].gt_label = replace(label, lines=lines)
        return packed
