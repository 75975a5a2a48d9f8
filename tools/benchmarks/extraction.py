"""Field extraction at several keep ratios, beside RapidOCR with simple rules."""

import argparse
from functools import partial

from PIL import Image

from docmm.apis import ExtractInferencer
from docmm.datasets.store import Store
from docmm.evaluation.functional.extraction import compute_field_f1, normalize_for_comparison
from docmm.processing.extraction.preprocess import normalize_document
from docmm.processing.extraction.query_localization import LocalizedPage, decode_pages

from . import baselines
from .baselines import Predict
from .common import iter_contenders, load_store, print_row, time_predictions

KEEP_RATIOS = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


def _build_docmm(model: str, ratio: float) -> Predict:
    inferencer = ExtractInferencer(model, keep_ratio=ratio)
    return lambda image: inferencer.run(Image.fromarray(image))[0].content.record


def _decode_page(ratio: float, page: LocalizedPage) -> None:
    rows = list(page.key_indices.values())
    decode_pages([page], rows, rows, ratio)


def run(args: argparse.Namespace) -> None:
    """A shop is new if the store ``../train`` lacks it."""
    model = args.model or 'serum'
    factories = {f'docmm {ratio}': partial(_build_docmm, model, ratio) for ratio in KEEP_RATIOS}
    for store in args.stores:
        images, labels = load_store(store, args.limit)
        training_shops = [
            normalize_for_comparison(item.label['fields']).get('company')
            for item in Store(store.parent / 'train')
        ]
        for name, predict in iter_contenders(
            {**factories, 'RapidOCR with rules': baselines.build_rapidocr_with_rules}, args
        ):
            results, seconds = time_predictions(predict, images)
            pairs = normalize_for_comparison(
                [[result, sample['fields']] for result, sample in zip(results, labels, strict=True)]
            )
            new_shop_f1 = compute_field_f1(
                [pair for pair in pairs if pair[1].get('company') not in training_shops]
            )['f1']
            print_row(
                name, store, **compute_field_f1(pairs), f1_new_shops=new_shop_f1, seconds=seconds
            )
        inferencer = ExtractInferencer(model)
        pages = [
            LocalizedPage(
                inferencer.model,
                normalize_document(sample, inferencer.text_height, inferencer.max_pixels)[0],
            )
            for sample in images
        ]
        for ratio in KEEP_RATIOS:
            print_row(
                f'docmm {ratio}',
                store,
                decoding=time_predictions(partial(_decode_page, ratio), pages)[1],
            )
