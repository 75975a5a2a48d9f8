"""Formula recognition: from an image or the pen strokes of one formula to LaTeX."""

import os
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, override

import cv2
import numpy as np

from docmm.deploy.loading import get_pipeline_step, load_backend
from docmm.errors import LimitExceededError, OptionError
from docmm.exporters.formulas import FORMULA_EXPORTERS
from docmm.io import inkml
from docmm.io.pages import SUFFIXES, Page, Source
from docmm.processing.formula.predictor import FormulaPredictor
from docmm.processing.formula.preprocess import normalize_formula
from docmm.structures.results import Formula, PageResult
from docmm.visualization.draw import draw_map, draw_panels

from .base import Inferencer
from .legibility import make_page_legible, restore_result_scale
from .orientation import UprightPage

MAX_BEAM_SIZE = 50
_MAX_VISUALIZATION_PIXELS = 40_000_000  # of all attention panels together
_VISUALIZATION_WIDTH = 1600  # pixels
_BOM_AND_WHITESPACE = b'\xef\xbb\xbf \t\r\n'
_MAX_ROTATED_CONFIDENCE = 0.85  # A result at or above this is assumed to be upright.
_MIN_UPRIGHT_CONFIDENCE = 0.95  # for a rotation to be accepted
_MIN_UPRIGHT_TOKEN_COUNT = 6  # A shorter formula, such as 6 or <, may be valid in two orientations.


def _compute_confidence(formula: Formula) -> float:
    """Return the geometric mean of the token probabilities, or 1 if there are no tokens."""
    return float(np.exp(np.log(np.maximum(formula.token_scores or [1.0], 1e-6)).mean()))


class FormulaInferencer(Inferencer[list[Formula]]):
    """Recognizes one formula per page. A page's content is a list of results, the best first.

    Args:
        model: ``formula``, ``formula-handwritten``, or the path of exported weights.
        beam: The beam size. 1 is greedy search.
        n_best: The maximum number of results per page. The beam size is raised to at least this.
        device: A torch device name. By default CUDA if available. The CPU uses ONNX Runtime.

    Raises:
        OptionError: ``beam`` or ``n_best`` is outside ``[1, MAX_BEAM_SIZE]``.
    """

    suffixes = (*SUFFIXES, '.inkml')
    batch_size = 64
    auto_rotate = (
        False  # Formulas are not text lines, so `_predict_results` uses the model instead.
    )
    exporters = FORMULA_EXPORTERS

    def __init__(
        self,
        model: str | Path = 'formula',
        beam: int = 5,
        n_best: int = 1,
        device: str | None = None,
    ) -> None:
        super().__init__(model)
        for name, value in (('beam', beam), ('n_best', n_best)):
            if not 1 <= value <= MAX_BEAM_SIZE:
                raise OptionError(f'{name} must be in [1, {MAX_BEAM_SIZE}], got {value}', name)
        self.predictor = FormulaPredictor(load_backend(model, 'formula', device))
        self.beam_size = max(beam, n_best)
        self.n_best = n_best
        self.text_height = get_pipeline_step(model, 'NormalizeFormula')['text_height']

    @override
    def read(
        self, source: Source, dpi: float, pages: Container[int] | None, password: str | None = None
    ) -> Iterator[Page]:
        if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == '.inkml':
            source = inkml.read_ink_file(Path(source)).draw()
        elif isinstance(source, bytes) and source.lstrip(_BOM_AND_WHITESPACE).startswith(b'<'):
            source = inkml.read_ink(source).draw()
        return super().read(source, dpi, pages, password)

    @override
    def predict_batch(
        self, pages: Sequence[Page], warnings: Sequence[list[str]]
    ) -> list[list[Formula]]:
        images = [normalize_formula(page.image, self.text_height)[0] for page in pages]
        predictions = self.predictor.predict(images, self.beam_size, self.n_best)
        for page_warnings, formulas in zip(warnings, predictions, strict=True):
            page_warnings.extend(formulas[0].warnings)
        return predictions

    @override
    def _predict_results(
        self, pages: list[Page], auto_rotate: bool = True, **options: Any
    ) -> list[PageResult[list[Formula]]]:
        results = super()._predict_results(pages, **options)
        for index, page in enumerate(pages):
            confidence = _compute_confidence(results[index].content[0])
            if not auto_rotate or confidence >= _MAX_ROTATED_CONFIDENCE:
                continue
            legible_page = make_page_legible(page)
            if upright := self._find_upright_page(legible_page):
                warnings = list(legible_page.warnings)
                (formulas,) = self.predict_batch([upright.page], [warnings])
                result = upright.build_result(formulas, warnings)
                results[index] = restore_result_scale(result, page, legible_page)
        return results

    def _find_upright_page(self, page: Page) -> UprightPage | None:
        """Return a rotation of ``page`` that greedy search recognizes confidently, if any."""
        height, width = normalize_formula(page.image, self.text_height)[0].shape
        # A formula's long side is usually horizontal, and decoding a wrong rotation is slow.
        for rotation in (180,) if width > 1.5 * height else (90, 270, 180):
            candidate = UprightPage.from_page(page, rotation)
            with suppress(LimitExceededError):
                image = normalize_formula(candidate.page.image, self.text_height)[0]
                formula = self.predictor.predict([image], 1)[0][0]
                if (
                    len(formula.tokens) >= _MIN_UPRIGHT_TOKEN_COUNT
                    and _compute_confidence(formula) >= _MIN_UPRIGHT_CONFIDENCE
                ):
                    return candidate
        return None

    @override
    def serialize_prediction(self, content: list[Formula]) -> dict[str, Any]:
        best, *alternatives = (
            {'latex': formula.latex, 'score': float(f'{formula.score:.4g}')} for formula in content
        )
        return best | ({'alternatives': alternatives} if self.n_best > 1 else {})

    @override
    def draw(self, image: np.ndarray, content: list[Formula]) -> np.ndarray:
        """Draw one panel per token: the normalized image under that token's attention map."""
        tokens = content[0].tokens
        if not tokens:
            return image
        normalized = normalize_formula(image, self.text_height)[0]
        scale = min(2.0, (_MAX_VISUALIZATION_PIXELS / len(tokens) / normalized.size) ** 0.5)
        background = cv2.resize(255 - normalized, None, fx=scale, fy=scale)
        background = cv2.cvtColor(background, cv2.COLOR_GRAY2RGB)
        height, width = background.shape[:2]
        attention_maps = self.predictor.iter_attention_maps(normalized, tokens, self.beam_size)
        panels = (
            (token, draw_map(background, cv2.resize(attention_map, (width, height))))
            for token, attention_map in attention_maps
        )
        return draw_panels(panels, max(_VISUALIZATION_WIDTH // width, 1))
