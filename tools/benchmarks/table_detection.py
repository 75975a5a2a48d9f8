"""Finding the tables on whole pages."""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np

from docmm.apis import TableInferencer
from docmm.deploy.table_models import DetectorModel
from docmm.evaluation.functional.aggregation import compute_f1
from docmm.evaluation.functional.table_detection import count_matches
from docmm.processing.table_detection.regions import detect_tables

from . import baselines
from .baselines import Predict
from .common import iter_contenders, load_store, print_row, time_predictions


def _build_detector(model: str) -> Predict:
    detector = DetectorModel(model)
    return lambda image: [box for box, _ in detect_tables(detector, image, [])]


def _build_pipeline() -> Predict:
    inferencer = TableInferencer(reader=None)
    return lambda image: [table.bbox for table in inferencer.run(image[..., ::-1])[0].content]


def _build_table_transformer() -> Predict:
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    name = 'microsoft/table-transformer-detection'
    processor = AutoImageProcessor.from_pretrained(name)
    model = AutoModelForObjectDetection.from_pretrained(name, use_kernels=False)

    def predict(image: np.ndarray) -> list:
        with torch.inference_mode():
            outputs = model(**processor(images=image, return_tensors='pt'))
        (detections,) = processor.post_process_object_detection(outputs, 0.5, [image.shape[:2]])
        return detections['boxes'].tolist()

    return predict


def run(args: argparse.Namespace) -> None:
    model = args.model or 'table-detector'
    factories: dict[str, Callable[[], Predict]] = {
        model: partial(_build_detector, model),
        'docmm with structure': _build_pipeline,
        'img2table': baselines.build_img2table,
        'Table Transformer': _build_table_transformer,
    }
    for name, predict in iter_contenders(factories, args):
        for store in args.stores:
            images, labels = load_store(store, args.limit)
            results, seconds = time_predictions(predict, images)
            gt_boxes = [[table['bbox'] for table in label['tables']] for label in labels]
            correct = sum(count_matches(*pair, 0.5) for pair in zip(results, gt_boxes, strict=True))
            f1 = compute_f1(correct, sum(map(len, results)), sum(map(len, gt_boxes)))
            print_row(name, store, f1=f1, seconds=seconds)
