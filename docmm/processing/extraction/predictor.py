"""Extracts fields, answers and text lines from normalized pages, on any inference backend."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import cv2
import numpy as np

from docmm.errors import OptionError
from docmm.imaging import affine
from docmm.runtime.backend import InferenceBackend
from docmm.runtime.beam_search import Hypothesis
from docmm.structures import Word
from docmm.structures.record import Value, from_tokens, make_key_token
from docmm.structures.results import Extraction, Field
from docmm.structures.word import to_box

from .query_localization import DecodedText, LocalizedPage, decode_pages

MAX_QUESTION_LENGTH = 500  # characters


@dataclass
class ExtractionOptions:
    """Selects what is extracted from each page.

    Attributes:
        keys: The field names; by default all of the model's.
        questions: Questions in free text.
        total: Decode all fields as one sequence, instead of one sequence for each key.
        lines: Also detect and recognize the text lines.
        keep_ratio: The fraction of the image tokens to which the text decoder attends; by default
            the model's setting.
    """

    keys: Sequence[str] | None = None
    questions: Sequence[str] = ()
    total: bool = False
    lines: bool = False
    keep_ratio: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.keys, str):
            self.keys = [self.keys]
        if isinstance(self.questions, str):
            self.questions = [self.questions]

    def validate_for_model(self, settings: dict) -> None:
        """Check the options against a model.

        Args:
            settings: The model's settings, with its ``keys`` and ``modes``.

        Raises:
            OptionError: A value is out of range, or needs a key or a mode that the model lacks.
        """
        for key in self.keys or ():
            if key not in settings['keys']:
                known_keys = ', '.join(settings['keys']) or 'none'
                raise OptionError(
                    f'the model was not trained for {key!r}; its keys are {known_keys}',
                    option='keys',
                )
        for name, mode in (('total', 'total'), ('questions', 'question'), ('lines', 'spotting')):
            if getattr(self, name) and mode not in settings['modes']:
                raise OptionError(
                    f'{name} requires a model trained for the {mode!r} mode; '
                    f'its modes are {", ".join(settings["modes"])}'
                )
        if self.keys is not None and not (self.keys or self.questions or self.lines):
            raise OptionError(
                'keys is empty, and neither questions nor lines is set', option='keys'
            )
        for question in self.questions:
            length = len(question.strip())
            if not 0 < length <= MAX_QUESTION_LENGTH:
                raise OptionError(
                    f'a question must have 1 to {MAX_QUESTION_LENGTH} characters, got {length}'
                )
        if self.keep_ratio is not None and not 0 < self.keep_ratio <= 1:
            raise OptionError(
                f'keep_ratio must be in (0, 1], got {self.keep_ratio}', option='keep_ratio'
            )


@dataclass
class NormalizedPage:
    """A page after :func:`~docmm.processing.extraction.preprocess.normalize_document`.

    Attributes:
        image: uint8 of shape ``(height, width)``, with the background at 0.
        matrix: The 2x3 affine matrix from the original image to ``image``.
        original_shape: The shape of the original image, starting with ``(height, width)``.
        warnings: The list to which the page's warnings are appended.
    """

    image: np.ndarray
    matrix: np.ndarray
    original_shape: Sequence[int]
    warnings: list[str]


def _compute_attended_bbox(mask: np.ndarray, attention_map: np.ndarray) -> np.ndarray:
    """Return the box, in mask cells, of the mask's components that received the most attention."""
    foreground = mask >= 0.4 * mask.max()
    dilated = cv2.dilate(foreground.astype(np.uint8), np.ones((3, 3)))
    component_map = cv2.connectedComponents(dilated)[1]
    resized_attention = cv2.resize(attention_map, mask.shape[::-1])
    component_attention = np.bincount(component_map.ravel(), resized_attention.ravel())[1:]
    is_attended = np.append(False, component_attention >= 0.2 * component_attention.max())
    selected = is_attended[np.asarray(component_map, int)] & foreground
    x, y, width, height = cv2.boundingRect(selected.astype(np.uint8))
    return np.array([x, y, x + width, y + height], float)


class _ResultBuilder:
    """Converts the decoded sequences of one page to the entries of its ``result``."""

    def __init__(self, localized: LocalizedPage, page: NormalizedPage, result: Extraction) -> None:
        self.localized = localized
        self.page = page
        self.result = result

    def parse_value(self, hypothesis: Hypothesis, is_record: bool = False) -> Value | None:
        if hypothesis.is_looping or not hypothesis.is_finished:
            self.page.warnings.append(
                f'a decoded sequence was truncated after {len(hypothesis.tokens)} tokens'
            )
        vocabulary = self.localized.settings['vocabulary']
        tokens = (vocabulary[token_id] for token_id in hypothesis.tokens)
        # Top-level keys are valid only in a record.
        ignored_tokens = () if is_record else set(map(make_key_token, self.localized.key_indices))
        return from_tokens(token for token in tokens if token not in ignored_tokens)

    def build_field(
        self, query_index: int, decoded: DecodedText, value: Value | None
    ) -> Field | None:
        mask = self.localized.masks[query_index]
        bbox = _compute_attended_bbox(mask, decoded.attention_map)
        bbox = bbox * len(self.page.image) / len(mask)
        bbox = affine.map_boxes(bbox, affine.invert_matrix(self.page.matrix))[0]
        height, width = self.page.original_shape[:2]
        bbox = bbox.clip(0, [width, height] * 2)
        return Field(value, decoded.hypothesis.score, to_box(bbox)) if value else None

    def build_fields(
        self, query_indices: Sequence[int], decoded_texts: Sequence[DecodedText]
    ) -> list[Field | None]:
        return [
            self.build_field(query_index, decoded, self.parse_value(decoded.hypothesis))
            for query_index, decoded in zip(query_indices, decoded_texts, strict=True)
        ]

    def add_record(self, decoded: DecodedText) -> None:
        value = self.parse_value(decoded.hypothesis, is_record=True)
        record = value if isinstance(value, dict) else {}
        for key in self.result.fields:
            query_index = self.localized.key_indices[key]
            self.result.fields[key] = self.build_field(query_index, decoded, record.get(key))

    def add_lines(self) -> None:
        max_line_count = self.localized.record_index  # The line queries precede the record's.
        query_indices = np.flatnonzero(self.localized.presence[:max_line_count] > 0.5).tolist()
        if len(query_indices) > 0.9 * max_line_count:
            self.page.warnings.append(
                f'lines may be missing: the model detects at most {max_line_count}'
            )
        (decoded_texts,) = decode_pages([self.localized], query_indices, query_indices, 1)
        for line in self.build_fields(query_indices, decoded_texts):
            if line and isinstance(line.value, str):
                self.result.lines.append(Word.from_box(line.bbox, line.value, line.score))


def get_max_batch_size(model: InferenceBackend) -> int:
    """Get the number of pages to decode together.

    Each query is scored against the tokens of every page, so the cost is quadratic in that number.

    Args:
        model: The backend, whose device determines the result.

    Returns:
        1 on a CPU, and more on an accelerator.
    """
    return math.isqrt(model.ops.batch_size_multiplier)


def extract_fields(
    model: InferenceBackend, pages: Sequence[NormalizedPage], options: ExtractionOptions
) -> list[Extraction]:
    """Extract fields, answers and lines from pages.

    Args:
        model: A backend with the functions ``locate``, ``merge`` and ``step``.
        pages: Any number of pages. Warnings are appended to their ``warnings``.
        options: Selects what is extracted.

    Returns:
        One result for each page, with boxes in pixels of the original image.
    """
    batches = batched(pages, get_max_batch_size(model))
    return [result for batch in batches for result in _extract_batch(model, batch, options)]


def _extract_batch(
    model: InferenceBackend, pages: Sequence[NormalizedPage], options: ExtractionOptions
) -> list[Extraction]:
    settings = model.settings
    keys = list(settings['keys'] if options.keys is None else options.keys)
    results = [Extraction(dict.fromkeys(keys), dict.fromkeys(options.questions)) for _ in pages]
    builders = [
        _ResultBuilder(LocalizedPage(model, page.image, options.questions), page, result)
        for page, result in zip(pages, results, strict=True)
        if page.image.any()
    ]
    if not builders:
        return results
    localized_pages = [builder.localized for builder in builders]

    def decode_queries(
        query_indices: list[int], scoring_indices: list[int], ratio_setting: str = 'keep_ratio'
    ) -> Iterator[tuple[_ResultBuilder, list[DecodedText]]]:
        keep_ratio = options.keep_ratio or settings[ratio_setting]
        decoded_pages = decode_pages(localized_pages, query_indices, scoring_indices, keep_ratio)
        return zip(builders, decoded_pages, strict=True)

    record_index = localized_pages[0].record_index
    key_indices = localized_pages[0].key_indices
    if keys and (options.total or 'prompt' not in settings['modes']):
        for builder, texts in decode_queries([record_index], [record_index], 'total_keep_ratio'):
            builder.add_record(texts[0])
    else:
        # All of the model's keys score the tokens, so a field is independent of `options.keys`.
        query_indices = [key_indices[key] for key in keys]
        for builder, texts in decode_queries(query_indices, list(key_indices.values())):
            fields = builder.build_fields(query_indices, texts)
            builder.result.fields.update(zip(keys, fields, strict=True))
    first_question_index = record_index + len(key_indices) + 1
    for query_index, question in enumerate(options.questions, first_question_index):
        for builder, texts in decode_queries([query_index], [query_index]):
            builder.result.answers[question] = builder.build_fields([query_index], texts)[0]
    if options.lines:
        for builder in builders:
            builder.add_lines()
    return results
