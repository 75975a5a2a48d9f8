"""Formula recognition on normalized images, with any inference backend."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product

import cv2
import numpy as np

from docmm.latex.grammar import get_closing_tokens
from docmm.latex.normal_form import join_tokens
from docmm.runtime.attention_decoder import AttentionBeamDecoder, EncoderOutput
from docmm.runtime.backend import InferenceBackend
from docmm.runtime.beam_search import END, Hypothesis, run_beam_search
from docmm.structures.results import Formula

from .constrained_decoder import GrammarConstrainedDecoder, GrammarTransitionTable
from .lines import Region, count_components, find_lines
from .preprocess import MARGIN, MIN_SIDE

INPUT_SCALE = np.float32(1 / 128)
"""The factor from the gray levels of a normalized image to the encoder's input."""

# Up to this line count an image is also recognized unsplit, which preserves columns and limits.
_MAX_UNSPLIT_LINE_COUNT = 8
# Line-by-line results score higher, because they have no columns to predict. They must exceed the
# unsplit result's score by this factor.
_MIN_SPLIT_SCORE_RATIO = 150
_TOKENS_PER_COMPONENT = 2  # Most synthetic formulas have from 1.1 to 2.1.
_MAX_BATCH_PIXELS = 1_000_000  # on a CPU; each image counts once per beam
_MIN_BATCH_AREA_RATIO = 0.6  # relative to the largest image of the batch
_ARRAY_BEGIN = r'\begin{array}'
_ARRAY_END = r'\end{array}'


def _make_formula(
    tokens: list[str], score: float, token_scores: list[float], warnings: list[str]
) -> Formula:
    return Formula(join_tokens(tokens), tokens, score, token_scores, warnings)


def _stack_lines(
    line_results: Sequence[list[Formula]], regions: Sequence[Region], n_best: int
) -> list[Formula]:
    """Combine the results of the lines into the ``n_best`` arrays, aligned like ``regions``."""
    left, right = np.array([(columns.start, columns.stop) for _, columns in regions]).T
    alignment = 'lcr'[np.ptp([left, (left + right) / 2, right], axis=1).argmin()]
    prefixes = [_make_formula([_ARRAY_BEGIN, '{', alignment, '}'], 1.0, [1.0] * 4, [])]
    for candidates in line_results:
        pairs = sorted(
            product(prefixes, candidates), key=lambda pair: -pair[0].score * pair[1].score
        )
        prefixes = [
            _make_formula(
                [*prefix.tokens, '{', *line.tokens, '}', '\\\\'],
                prefix.score * line.score,
                [*prefix.token_scores, 1.0, *line.token_scores, 1.0, 1.0],
                list(dict.fromkeys(prefix.warnings + line.warnings)),
            )
            for prefix, line in pairs[:n_best]
        ]
    return [
        _make_formula(
            [*prefix.tokens, _ARRAY_END], prefix.score, [*prefix.token_scores, 1.0], prefix.warnings
        )
        for prefix in prefixes
    ]


def _count_symbols(formula: Formula) -> int:
    return sum(token[-1].isalnum() for token in formula.tokens)


def _is_split_result_better(split: Formula, unsplit: Formula) -> bool:
    """Compare lengths as well as scores, because skipping a line raises the unsplit score."""
    symbol_count = _count_symbols(split)
    is_length_different = abs(symbol_count - _count_symbols(unsplit)) > 2 + 0.2 * symbol_count
    return split.score > _MIN_SPLIT_SCORE_RATIO * unsplit.score or is_length_different


def _deduplicate_formulas(formulas: Iterable[Formula]) -> list[Formula]:
    """Keep the first of equal formulas. Appending closing tokens can make two hypotheses equal."""
    formula_by_tokens: dict[tuple[str, ...], Formula] = {}
    for formula in formulas:
        formula_by_tokens.setdefault(tuple(formula.tokens), formula)
    return list(formula_by_tokens.values())


def _crop_line(image: np.ndarray, region: Region) -> np.ndarray:
    """Crop and pad a line like a normalized image. ``region`` includes a one-pixel margin."""
    crop = image[region]
    return np.pad(crop, max(MARGIN - 1, (MIN_SIDE + 1 - min(crop.shape)) // 2))


class FormulaPredictor:
    """Recognizes formulas with grammar-constrained beam search.

    The lines of a long formula are also recognized separately, because attention can skip lines.

    Args:
        model: A backend with the graphs ``encode`` and ``step``.

    Attributes:
        vocabulary: The token of each ID.
    """

    def __init__(self, model: InferenceBackend) -> None:
        self.model = model
        self.vocabulary = model.settings['vocabulary']

    @cached_property
    def _transition_table(self) -> GrammarTransitionTable:
        return GrammarTransitionTable(self.vocabulary)

    def _encode_images(self, images: Sequence[np.ndarray]) -> list[EncoderOutput]:
        encode = self.model.get_function('encode')
        outputs = []
        for image in images:
            state, keys, values = encode(image[None, None] * INPUT_SCALE)
            padding = 0 * keys[None, ..., :1]  # zeros on the backend's device
            outputs.append(EncoderOutput(state[None], keys[None], values[None], padding))
        return outputs

    def iter_batch_decoders(
        self, images: Sequence[np.ndarray], beam_size: int
    ) -> Iterator[tuple[list[int], AttentionBeamDecoder]]:
        """Encode images in batches of similar area.

        Args:
            images: Normalized images, uint8 of shape ``(height, width)``.
            beam_size: The number of beams per image.

        Yields:
            The indices in ``images`` of one batch, and its unconstrained decoder.
        """
        remaining = sorted(range(len(images)), key=lambda index: -images[index].size)
        while remaining:
            max_area = images[remaining[0]].size
            pixel_budget = _MAX_BATCH_PIXELS * self.model.ops.batch_size_multiplier
            max_batch_size = max(pixel_budget // (max_area * beam_size), 1)
            indices = [
                index
                for index in remaining[:max_batch_size]
                if images[index].size > _MIN_BATCH_AREA_RATIO * max_area
            ]
            del remaining[: len(indices)]
            batch = [images[index] for index in indices]
            yield indices, AttentionBeamDecoder(self.model, beam_size, self._encode_images(batch))

    def _convert_hypothesis(self, hypothesis: Hypothesis) -> Formula:
        """Map token IDs to tokens, and close any open groups with tokens of score 0."""
        tokens = [self.vocabulary[token_id] for token_id in hypothesis.tokens]
        token_scores = np.exp(hypothesis.log_probabilities[: len(tokens)]).tolist()
        closing_tokens = get_closing_tokens(tokens)
        warnings = []
        if hypothesis.is_looping:
            warnings.append('decoding was stopped because the output kept repeating')
        if not hypothesis.is_finished:
            warnings.append(f'the formula was truncated at max_length={len(tokens)} tokens')
        if closing_tokens and not warnings:
            warnings.append(
                'decoding ended inside a group or command; closing tokens were appended'
            )
        token_scores += [0.0] * len(closing_tokens)
        return _make_formula(tokens + closing_tokens, hypothesis.score, token_scores, warnings)

    def _find_line_regions(self, image: np.ndarray) -> list[Region]:
        return find_lines(image) if _ARRAY_BEGIN in self.vocabulary else []

    def _recognize_crops(
        self, crops: Sequence[np.ndarray], beam_size: int, n_best: int
    ) -> list[list[Formula]]:
        """Return up to ``n_best`` formulas for each crop, without line segmentation."""
        max_length = self.model.settings['max_length']
        results: list[list[Formula]] = [[] for _ in crops]
        for indices, attention_decoder in self.iter_batch_decoders(crops, beam_size):
            decoder = GrammarConstrainedDecoder(
                attention_decoder, self._transition_table, len(indices) * beam_size, max_length
            )
            lengths = [_TOKENS_PER_COMPONENT * count_components(crops[index]) for index in indices]
            batch_results = run_beam_search(
                decoder, len(indices), beam_size, max_length, n_best, lengths
            )
            for index, hypotheses in zip(indices, batch_results, strict=True):
                results[index] = _deduplicate_formulas(map(self._convert_hypothesis, hypotheses))
        return results

    def predict(
        self, images: Sequence[np.ndarray], beam_size: int, n_best: int = 1
    ) -> list[list[Formula]]:
        """Recognize one formula per image.

        Args:
            images: Normalized images, uint8 of shape ``(height, width)``.
            beam_size: The number of beams per image.
            n_best: The maximum number of results per image, at most ``beam_size``.

        Returns:
            The results of each image, the best first. A blank image has one, with no tokens.
        """
        line_regions = [self._find_line_regions(image) for image in images]
        needs_unsplit = [
            image.any() and len(regions) <= _MAX_UNSPLIT_LINE_COUNT
            for image, regions in zip(images, line_regions, strict=True)
        ]
        crops = []
        for image, regions, has_unsplit in zip(images, line_regions, needs_unsplit, strict=True):
            crops += [_crop_line(image, region) for region in regions]
            if has_unsplit:
                crops.append(image)
        crop_results = iter(self._recognize_crops(crops, beam_size, n_best))
        results = []
        for regions, has_unsplit in zip(line_regions, needs_unsplit, strict=True):
            line_results = [next(crop_results) for _ in regions]
            formulas = next(crop_results) if has_unsplit else [_make_formula([], 0.0, [], [])]
            if regions:
                split_formulas = _stack_lines(line_results, regions, n_best)
                if not has_unsplit or _is_split_result_better(split_formulas[0], formulas[0]):
                    formulas = split_formulas
            results.append(formulas)
        return results

    def iter_attention_maps(
        self, image: np.ndarray, tokens: list[str], beam_size: int
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Recompute the decoder's attention for a result of :meth:`predict`.

        Args:
            image: The normalized image, uint8 of shape ``(height, width)``.
            tokens: The tokens of its best result.
            beam_size: The beam size that produced them.

        Yields:
            Each token and its attention map, float32 in ``[0, 1]`` with the shape of ``image``. For
            a line-by-line result, only the tokens of the lines are yielded.
        """
        segments = [(np.s_[:, :], image, tokens)]
        if regions := self._find_line_regions(image):
            crops = [_crop_line(image, region) for region in regions]
            line_results = self._recognize_crops(crops, beam_size, 1)
            if _stack_lines(line_results, regions, 1)[0].tokens == tokens:
                line_tokens = [formulas[0].tokens for formulas in line_results]
                segments = list(zip(regions, crops, line_tokens, strict=True))
        for region, crop, segment_tokens in segments:
            encoder_outputs = self._encode_images([crop])
            feature_shape = encoder_outputs[0].keys.shape[1:3]
            decoder = AttentionBeamDecoder(self.model, 1, encoder_outputs)
            previous_token_id = END
            for token in segment_tokens:
                decoder.step(np.array([[previous_token_id]]))
                weights = decoder.ops.to_numpy(decoder.attention).reshape(feature_shape)
                attention_map = np.zeros(image.shape, np.float32)
                region_size = attention_map[region].shape[::-1]
                attention_map[region] = cv2.resize(weights / weights.max(), region_size)
                previous_token_id = self.vocabulary.index(token)
                yield token, attention_map
