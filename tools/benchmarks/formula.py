"""Formulas: accuracy at three scales, whether the results compile, and speed beside the paper's."""

import argparse
from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
from PIL import Image

from docmm.apis import FormulaInferencer
from docmm.evaluation.functional.formula import score_tokens
from docmm.imaging import affine
from docmm.latex.render import list_tex_fonts, render_tex
from docmm.processing.formula.predictor import FormulaPredictor
from docmm.processing.formula.preprocess import normalize_formula
from docmm.runtime.beam_search import END, Decoder, run_beam_search
from docmm.runtime.onnx_runtime import OnnxBackend

from .common import ROOT, load_store, print_row, time_predictions

PAPER_CONFIG = ROOT / 'configs/formula/im2latex/im2latex_paper_15e.py'


def run(args: argparse.Namespace) -> None:
    """``--only`` names the model. The labels must be a public set's own tokens."""
    inferencer = FormulaInferencer(*args.only or ())

    def recognize_tokens(image: np.ndarray) -> list[str]:
        return inferencer.run(Image.fromarray(image))[0].content[0].tokens

    for store in args.stores:
        images, labels = load_store(store, args.limit)
        for scale in (1, 0.5, 2):
            results, seconds = time_predictions(
                recognize_tokens, [affine.resize_image(image, scale, scale)[0] for image in images]
            )
            scores = score_tokens(
                [
                    (result, sample['tokens'].split())
                    for result, sample in zip(results, labels, strict=True)
                ]
            )
            if scale == 1 and list_tex_fonts():
                scores['compile'] = float(
                    np.mean([not isinstance(sample, str) for sample in render_tex(results)])
                )
            print_row(inferencer.model_name, f'{store} x{scale}', **scores, seconds=seconds)


class _FixedLengthDecoder:
    """Forces the output for each input to have exactly its given token count."""

    def __init__(self, decoder: Decoder, lengths: Sequence[int], tokens: int) -> None:
        self.decoder = decoder
        self.ops = decoder.ops
        self.lengths = np.array(lengths)
        self.steps = 0
        token_ids = np.arange(tokens)
        allowed = [(token_ids != END) & (token_ids % 2 == parity) for parity in (0, 1)] + [
            token_ids == END
        ]
        self.costs = np.where(allowed, 0, -np.inf).astype(np.float32)[:, None]

    def step(self, tokens: np.ndarray) -> np.ndarray:
        # The allowed parity follows the Thue-Morse sequence, so the output never repeats.
        self.steps += 1
        mask_indices = np.where(self.steps > self.lengths, 2, self.steps.bit_count() % 2)
        return self.decoder.step(tokens) + self.costs[mask_indices]

    def reorder(self, parents: np.ndarray) -> None:
        self.decoder.reorder(parents)
        self.lengths = self.lengths[parents[:, 0] // parents.shape[1]]


def _decode_batch(
    predictor: FormulaPredictor, height: float, batch: Sequence[tuple[np.ndarray, int]]
) -> None:
    for group, beams in predictor.iter_batch_decoders(
        [normalize_formula(sample, height)[0] for sample, _ in batch], 5
    ):
        lengths = [batch[index][1] for index in group]
        run_beam_search(
            _FixedLengthDecoder(beams, lengths, len(predictor.vocabulary)),
            len(group),
            5,
            max(lengths),
        )


def run_speed(args: argparse.Namespace) -> None:
    """Both decode as many tokens as the label has, at beam 5. The paper's has random weights."""
    from mmengine.registry import DefaultScope

    from docmm.deploy.onnx_export import export_onnx_archive
    from docmm.engine.config import load_config
    from docmm.registry import MODELS

    inferencer = FormulaInferencer(device='cpu')
    with DefaultScope.overwrite_default_scope('docmm'):
        paper_backend = OnnxBackend(
            export_onnx_archive(MODELS.build(load_config(PAPER_CONFIG).model).eval())
        )
    predictors = {'formula': inferencer.predictor, 'paper size': FormulaPredictor(paper_backend)}
    for store in args.stores:
        images, labels = load_store(store, args.limit)
        items = [
            (image, len(sample['tokens'].split()))
            for image, sample in zip(images, labels, strict=True)
        ]
        for size, (name, predictor) in product((inferencer.batch_size, 1), predictors.items()):
            batches = [items[start : start + size] for start in range(0, len(items), size)]
            seconds = time_predictions(
                partial(_decode_batch, predictor, inferencer.text_height), batches
            )[1]
            print_row(name, store, batch_size=size, seconds=seconds * len(batches) / len(items))
