"""The commands and inferencers on files, start-up included."""

import argparse
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from docmm.datasets.store import Store
from docmm.io.files import encode_png, write_atomically

from . import baselines
from .common import (
    get_time,
    load_store,
    measure_median_run,
    measure_python,
    print_row,
    time_predictions,
)
from .jobs import iter_jobs

_SLOW_BASELINES = 'rapid_table', 'rapidocr', 'rapidocr_with_rules', 'doxa', 'tesseract'


def _write_images(path: Path, images: Sequence[np.ndarray], count: int) -> Path:
    """Write ``count`` evenly spaced images to a directory, repeating them if there are fewer."""
    files = list(map(encode_png, images))
    for number in range(count):
        write_atomically(path / f'{number:04}.png', files[number * len(files) // count])
    return path


def run_start(args: argparse.Namespace) -> None:
    for arguments in (
        ('-c', 'pass'),
        ('-c', 'import docmm'),
        ('-m', 'docmm', '--help'),
        ('-c', 'import docmm, mmdet.models'),  # Without compiled mmcv, it needs docmm's patches.
    ):
        print_row(' '.join(arguments), '', **measure_median_run(*arguments))


def run(args: argparse.Namespace) -> None:
    """Each store's commands and their baselines, on one file and on ``--limit`` (100).

    With ``--part``, a slow baseline gets only that many, and docmm is timed on those too.
    """
    count = args.limit or 100
    slow_count = args.part or count
    for store in args.stores:
        images, _ = load_store(store, count)
        with (
            tempfile.TemporaryDirectory() as directory,
            tempfile.TemporaryDirectory() as output_directory,
        ):
            sources = {
                file_count: _write_images(Path(directory, str(file_count)), images, file_count)
                for file_count in {1, slow_count, count}
            }
            for job in iter_jobs(args, Store(store).task):
                counts = {
                    baseline: slow_count if baseline in _SLOW_BASELINES else count
                    for baseline in job.baselines
                }
                command = (
                    '-m',
                    'docmm',
                    *job.command.split(),
                    *['--model', args.model] * bool(args.model),
                )
                docmm_results = {}
                for file_count in sorted({1, count, *counts.values()}):
                    measure = measure_median_run if file_count == 1 else measure_python
                    docmm_results[file_count] = measure(
                        *command, sources[file_count], '--out', output_directory
                    )
                    print_row(job.command, store, files=file_count, **docmm_results[file_count])
                for baseline, max_count in counts.items():
                    for file_count in sorted({1, max_count}):
                        measure = measure_median_run if file_count == 1 else measure_python
                        try:
                            baseline_result = measure(
                                baselines.__file__, baseline, sources[file_count], output_directory
                            )
                        except subprocess.CalledProcessError:
                            print(f'{baseline}: not measured')
                            break
                        ratio = baseline_result['seconds'] / docmm_results[file_count]['seconds']
                        print_row(baseline, store, files=file_count, **baseline_result, ratio=ratio)


def run_inferencers(args: argparse.Namespace) -> None:
    """Seconds for an encoded image, after a warm-up: in a call of its own, and all in one."""
    for store in args.stores:
        files = list(map(encode_png, load_store(store, args.limit or 16)[0]))
        for job in iter_jobs(args, Store(store).task):
            inferencer = job.build(args.model)
            single_seconds = time_predictions(inferencer, files)[1]
            start = get_time()
            inferencer(files)
            batched_seconds = (get_time() - start) / len(files)
            print_row(
                job.command, store, single_seconds=single_seconds, batched_seconds=batched_seconds
            )
