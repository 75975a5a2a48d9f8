"""Text spotting beside RapidOCR and Tesseract."""

import argparse
from functools import partial
from itertools import chain

from PIL import Image

from docmm.apis import SpotInferencer
from docmm.evaluation.functional.spotting import count_words, summarize_words
from docmm.structures.labels import WordsLabel

from . import baselines
from .baselines import Predict
from .common import iter_contenders, load_store, print_row, time_predictions


def _build_docmm(model: str) -> Predict:
    inferencer = SpotInferencer(model)
    return lambda image: list(chain(*inferencer.run(Image.fromarray(image))[0].content))


def run(args: argparse.Namespace) -> None:
    model = args.model or 'spotter'
    factories = {model: partial(_build_docmm, model)}
    baseline_factories = {
        'RapidOCR': baselines.build_rapidocr,
        'Tesseract': baselines.build_tesseract,
    }
    for name, predict in iter_contenders({**factories, **baseline_factories}, args):  # type: ignore[dict-item]
        for store in args.stores:
            images, labels = load_store(store, args.limit)
            results, seconds = time_predictions(predict, images)
            gt_words = (WordsLabel.from_dict(label).words for label in labels)
            scores = summarize_words(list(map(count_words, results, gt_words)))
            print_row(
                name,
                store,
                detection=scores['detection_hmean'],
                e2e=scores['e2e_hmean'],
                seconds=seconds,
            )
