"""Enhancement: binarization against classical methods, restoration by OCR, and a large page."""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import numpy as np
from PIL import Image

from docmm.apis import EnhanceInferencer
from docmm.datasets.synthetic.enhance.pages import generate_degraded_sample
from docmm.evaluation.functional.enhance import (
    compute_character_error_rate,
    compute_edge_error,
    compute_psnr,
    compute_ssim,
    score_image,
)
from docmm.imaging import affine
from docmm.io.pages import read_image
from docmm.ocr.tesseract import recognize_page
from docmm.processing.enhance.predictor import restore_pages
from docmm.runtime.onnx_runtime import OnnxBackend
from docmm.runtime.threads import get_cpu_count
from docmm.structures import MODES

from . import baselines
from .baselines import Predict
from .common import ROOT, iter_contenders, load_store, measure_command, print_row, time_predictions

PAPER_CONFIG = ROOT / 'configs/enhance/docdiff/docdiff_paper_deblur.py'
A4 = 3508, 2480


def _build_docmm(
    mode: str, steps: int = 5, refine_only: bool = False, model: str | None = None
) -> Predict:
    inferencer = EnhanceInferencer(mode, model, steps, refine_only)
    image_mode = 'L' if mode == 'binarize' else 'RGB'
    return lambda image: np.asarray(
        inferencer.run(Image.fromarray(image))[0].content.convert(image_mode)
    )


def _average_score(score: Callable[..., float], *columns: Sequence) -> float:
    return float(np.mean(list(map(score, *columns))))


def _recognize_pages(images: Sequence[np.ndarray]) -> list[str]:
    with ThreadPoolExecutor(get_cpu_count()) as pool:
        return list(pool.map(recognize_page, images))


def run_binarize(args: argparse.Namespace) -> None:
    factories: dict[str, Callable[[], Predict]] = {
        args.model or 'docmm': partial(_build_docmm, 'binarize', model=args.model)
    }
    factories |= {
        name: partial(baselines.build_doxa, name) for name in ('Otsu', 'ISauvola', 'Gatos')
    }
    for name, predict in iter_contenders(factories, args):
        for store in args.stores:
            images, labels = load_store(store, args.limit)
            results, seconds = time_predictions(predict, images)
            scores = list(
                map(score_image, results, (read_image(label['target']) for label in labels))
            )
            means = {key: float(np.mean([item[key] for item in scores])) for key in scores[0]}
            print_row(name, store, **means, seconds=seconds)


def _resample_bicubic(sharp: np.ndarray) -> np.ndarray:
    """What bicubic enlargement makes of a page that was scanned at a third of the resolution."""
    small = affine.resize_image(sharp, 1 / 3, 1 / 3)[0]
    return cv2.resize(small, sharp.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def run_restore(args: argparse.Namespace) -> None:
    """Where a store has its pages' text, only those that start at 10 to 40% errors are scored."""
    for store in args.stores:
        images, labels = load_store(store, args.limit)
        mode = labels[0]['mode']
        targets = [read_image(label['target']) for label in labels]
        has_texts = all(label['text'] for label in labels)
        texts = [label['text'] for label in labels] if has_texts else _recognize_pages(targets)
        before = list(map(compute_character_error_rate, _recognize_pages(images), texts))
        indices = [
            index for index, errors in enumerate(before) if not has_texts or 0.1 <= errors <= 0.4
        ]
        if not indices:
            print(f'{store}: no page starts at 10 to 40% errors')
            continue
        images = [images[index] for index in indices]
        targets = [targets[index] for index in indices]
        texts = [texts[index] for index in indices]
        results = {'before': images, mode: list(map(_build_docmm(mode), images))}
        if mode == 'deblur':
            results['coarse only'] = list(map(_build_docmm(mode, 0), images))
            results['bicubic'] = list(map(_resample_bicubic, targets))
            results['bicubic, refiner'] = list(map(_build_docmm(mode, 5, True), results['bicubic']))
        for name, pages in results.items():
            errors = (
                [before[index] for index in indices]
                if pages is images
                else list(map(compute_character_error_rate, _recognize_pages(pages), texts))
            )
            scores = {
                'psnr': _average_score(compute_psnr, pages, targets),
                'ssim': _average_score(compute_ssim, pages, targets),
                'edge_error': _average_score(compute_edge_error, pages, targets),
            }
            print_row(name, f'{store}, {len(indices)} pages', cer=float(np.mean(errors)), **scores)


def run_refiner(args: argparse.Namespace) -> None:
    """Deblurring with and without the refiner, on all pages of stores that have their text."""
    for store in args.stores:
        images, labels = load_store(store, args.limit)
        targets = [read_image(label['target']) for label in labels]
        texts = [label['text'] for label in labels]
        errors = []
        for name, steps in (('coarse only', 0), ('with the refiner', 5)):
            pages = list(map(_build_docmm('deblur', steps), images))
            errors.append(list(map(compute_character_error_rate, _recognize_pages(pages), texts)))
            print_row(
                name,
                store,
                cer=_average_score(float, errors[-1]),
                edge_error=_average_score(compute_edge_error, pages, targets),
            )
        changes = np.diff(errors, axis=0)
        print_row(
            'change', store, cer=changes.mean(), standard_error=changes.std() / changes.size**0.5
        )


def run_harm(args: argparse.Namespace) -> None:
    """Every mode on the targets of stores that have their pages' text, and on a blank page."""
    labels = [label for store in args.stores for label in load_store(store, args.limit)[1]]
    pages = [read_image(label['target']) for label in labels]
    texts = [label['text'] for label in labels]
    print_row(
        'input',
        f'{len(pages)} pages',
        cer=_average_score(compute_character_error_rate, _recognize_pages(pages), texts),
    )
    for mode, predict in iter_contenders(
        {mode: partial(_build_docmm, mode) for mode in MODES}, args
    ):
        errors = _average_score(
            compute_character_error_rate, _recognize_pages(list(map(predict, pages))), texts
        )
        darkest = predict(np.full((600, 800, 3), 255, np.uint8)).min()
        print_row(mode, f'{len(pages)} pages', cer=errors, darkest_of_blank=darkest)


def run_page(args: argparse.Namespace) -> None:
    """A 300 dpi A4 page. The paper's network, with random weights, gets only the top eighth."""
    from mmengine.registry import DefaultScope

    from docmm.deploy.onnx_export import export_onnx_archive
    from docmm.engine.config import load_config
    from docmm.registry import MODELS

    crop = read_image(generate_degraded_sample(np.random.default_rng(0), '', 'deblur', False).image)
    page = np.pad(
        crop,
        [(0, side - crop_side) for side, crop_side in zip((*A4, 3), crop.shape, strict=True)],
        'wrap',
    )
    for mode, predict in iter_contenders(
        {mode: partial(_build_docmm, mode) for mode in MODES[:3]}, args
    ):
        predict(crop)
        start = time.perf_counter()
        predict(page)
        seconds = time.perf_counter() - start
        with tempfile.TemporaryDirectory() as directory:
            Image.fromarray(page).save(path := f'{directory}/page.bmp')
            command_result = measure_command('enhance', path, '--out', directory, '--mode', mode)
        print_row(
            mode,
            'A4',
            seconds=seconds,
            command_seconds=command_result['seconds'],
            mb=command_result['mb'],
        )
    with DefaultScope.overwrite_default_scope('docmm'):
        paper_backend = OnnxBackend(
            export_onnx_archive(MODELS.build(load_config(PAPER_CONFIG).model).eval())
        )
    restore_pages(paper_backend, [crop[:64, :64]], 'deblur', 5)
    start = time.perf_counter()
    restore_pages(paper_backend, [page[: A4[0] // 8]], 'deblur', 5)
    print_row('paper size', 'an eighth of A4', seconds=time.perf_counter() - start)
