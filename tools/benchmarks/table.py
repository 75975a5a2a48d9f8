"""Cropped tables: structure alone, structure under distortions, and structure with text."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from docmm.apis import TableInferencer
from docmm.deploy.table_models import StructureModel
from docmm.evaluation.teds import teds
from docmm.imaging import affine
from docmm.io.files import encode_png
from docmm.processing.table.registry import TableInput
from docmm.structures.labels import TableLabel

from . import baselines
from .baselines import Predict
from .common import iter_contenders, load_store, print_row, time_predictions

MODELS = ('split-merge', 'lgpma')
BASELINES = ('SLANet+', 'img2table', 'RapidTable, RapidOCR')
DISTORTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    'original': lambda image: image,
    'inverted': lambda image: 255 - image,
    'tinted': lambda image: (image * (0.85, 0.75, 0.55) + (30, 20, 45)).astype(np.uint8),
    'skewed by 3 degrees': lambda image: affine.rotate_image(image, 3, (255, 255, 255))[0],
    'scaled by 0.7': lambda image: affine.resize_image(image, 0.7, 0.7)[0],
    'scaled by 3': lambda image: affine.resize_image(image, 3, 3)[0],
}


def _build_structure_model(model: str) -> Predict:
    structure_model = StructureModel(model)
    return lambda image: structure_model.predict(TableInput(image), []).to_html()


def _build_pipeline(reader: str) -> Predict:
    inferencer = TableInferencer(cropped=True, reader=reader)
    return lambda image: ''.join(
        table.to_html() for table in inferencer.run(image[..., ::-1])[0].content
    )


def _build_img2table() -> Predict:
    from img2table.document import Image

    def predict(image: np.ndarray) -> str:
        tables = Image(encode_png(image)).extract_tables(implicit_rows=True, borderless_tables=True)
        return max((table.html for table in tables), key=len, default='')

    return predict


def _compute_mean_teds(results: list[str], labels: list[dict], structure_only: bool) -> float:
    gt_html = (label['html'] or TableLabel.from_dict(label).table.to_html() for label in labels)
    return float(
        np.mean([teds(*pair, structure_only) for pair in zip(results, gt_html, strict=True)])
    )


def _load_for_contender(
    name: str, store: Path, limit: int | None
) -> tuple[list[np.ndarray], list[dict]]:
    """Baselines expect no caption in the image, so it is cropped to the labeled box."""
    images, labels = load_store(store, limit)
    for index, label in enumerate(labels):
        if name in BASELINES and label['table']['bbox']:
            x1, y1, x2, y2 = np.add(label['table']['bbox'], (-6, -6, 7, 7)).clip(0).astype(int)
            images[index] = images[index][y1:y2, x1:x2].copy()
    return images, labels


def run(args: argparse.Namespace) -> None:
    factories: dict[str, Callable[[], Predict]] = {
        model: partial(_build_structure_model, model)
        for model in ([args.model] if args.model else MODELS)
    }
    for name, predict in iter_contenders(
        factories | {'SLANet+': baselines.build_slanet, 'img2table': _build_img2table}, args
    ):
        for store in args.stores:
            images, labels = _load_for_contender(name, store, args.limit)
            results, seconds = time_predictions(predict, images)
            print_row(
                name, store, teds_struct=_compute_mean_teds(results, labels, True), seconds=seconds
            )


def run_robustness(args: argparse.Namespace) -> None:
    for name, predict in iter_contenders(
        {model: partial(_build_structure_model, model) for model in MODELS}, args
    ):
        for store in args.stores:
            images, labels = _load_for_contender(name, store, args.limit)
            for distortion, distort in DISTORTIONS.items():
                results = [predict(distort(image)) for image in images]
                print_row(name, distortion, teds_struct=_compute_mean_teds(results, labels, True))


def run_filled(args: argparse.Namespace) -> None:
    factories: dict[str, Callable[[], Predict]] = {
        f'docmm, {reader}': partial(_build_pipeline, reader) for reader in ('rapidocr', 'tesseract')
    }
    for name, predict in iter_contenders(
        factories | {'RapidTable, RapidOCR': baselines.build_rapid_table}, args
    ):
        for store in args.stores:
            images, labels = _load_for_contender(name, store, args.limit)
            results, seconds = time_predictions(predict, images)
            print_row(name, store, teds=_compute_mean_teds(results, labels, False), seconds=seconds)
