"""The inferencer for field extraction and question answering."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, override

import numpy as np

from docmm.deploy.loading import get_pipeline_step, load_backend
from docmm.io.pages import Page
from docmm.processing.extraction.predictor import (
    ExtractionOptions,
    NormalizedPage,
    extract_fields,
    get_max_batch_size,
)
from docmm.processing.extraction.preprocess import normalize_document
from docmm.structures.results import Extraction, Field
from docmm.visualization.draw import draw_fields

from .base import Inferencer


def _serialize_field(field: Field | None) -> dict[str, Any] | None:
    if not field:
        return None
    bbox = [round(coordinate, 1) for coordinate in field.bbox]
    return {'text': field.value, 'score': float(f'{field.score:.4g}'), 'bbox': bbox}


class ExtractInferencer(Inferencer[Extraction]):
    """Predicts an ``Extraction`` for each page. The options of a call override those given here.

    Args:
        model: ``serum``, the pretrained model for receipts, or the path of exported weights.
        keys: The field names; by default all of the model's.
        questions: Questions in free text.
        total: Decode all fields as one sequence, instead of one sequence for each key.
        lines: Also detect and recognize the text lines.
        keep_ratio: The fraction of the image tokens to which the text decoder attends.
        device: The device on which the model runs, such as ``cpu`` or ``cuda``.

    Raises:
        OptionError: An option is out of range, or needs a key or a mode that the model lacks.
    """

    def __init__(
        self,
        model: str | Path = 'serum',
        keys: Sequence[str] | None = None,
        questions: Sequence[str] = (),
        total: bool = False,
        lines: bool = False,
        keep_ratio: float | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(model)
        self.model = load_backend(model, 'extraction', device)
        normalization = get_pipeline_step(model, 'NormalizeDocument')
        self.text_height = normalization['text_height']
        self.max_pixels = normalization['max_pixels']
        self.options = ExtractionOptions(keys, questions, total, lines, keep_ratio)
        self.options.validate_for_model(self.model.settings)
        self.batch_size = get_max_batch_size(self.model)

    @override
    def predict_batch(
        self, pages: Sequence[Page], warnings: Sequence[list[str]], **options: Any
    ) -> list[Extraction]:
        call_options = replace(self.options, **options)
        call_options.validate_for_model(self.model.settings)
        normalized_pages = []
        for page, page_warnings in zip(pages, warnings, strict=True):
            image, matrix, pixel_count = normalize_document(
                page.image, self.text_height, self.max_pixels
            )
            if pixel_count > self.max_pixels:
                scale = (self.max_pixels / pixel_count) ** 0.5
                page_warnings.append(
                    f'the normalized page has {pixel_count} pixels, above '
                    f'max_pixels={self.max_pixels}; it was downscaled by {scale:.2f}'
                )
            normalized_pages.append(NormalizedPage(image, matrix, page.image.shape, page_warnings))
        return extract_fields(self.model, normalized_pages, call_options)

    @override
    def serialize_prediction(self, content: Extraction) -> dict[str, Any]:
        lines = [Field(line.text, line.score, line.bbox) for line in content.lines]
        return {
            'fields': {key: _serialize_field(field) for key, field in content.fields.items()},
            'answers': {
                question: _serialize_field(answer) for question, answer in content.answers.items()
            },
            'lines': list(map(_serialize_field, lines)),
        }

    @override
    def draw(self, image: np.ndarray, content: Extraction) -> np.ndarray:
        return draw_fields(image, content.list_regions())
