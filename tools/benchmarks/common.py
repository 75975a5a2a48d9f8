"""Loading, timing and printing."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from docmm.datasets.store import Store
from docmm.io.pages import read_image

from .baselines import ONE_CORE

ROOT = Path(__file__).parents[2]
get_time = time.process_time if ONE_CORE else time.perf_counter

# A child's peak counts its parent's at the fork, so a small process starts the one to measure.
_MEASURE_SCRIPT = """import resource, subprocess, sys
if status := subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL):
    sys.exit(status)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_maxrss, used.ru_utime + used.ru_stime)"""


def load_store(path: Path, limit: int | None) -> tuple[list[np.ndarray], list[dict]]:
    """Decode a store.

    Args:
        path: The store's directory.
        limit: The maximum count of records, which are evenly spaced.

    Returns:
        The RGB images and their labels.
    """
    store = Store(path)
    indices = (
        np.linspace(0, len(store) - 1, min(limit or len(store), len(store))).round().astype(int)
    )
    samples = [store[index] for index in indices.tolist()]
    return [read_image(sample.image) for sample in samples], [sample.label for sample in samples]


def is_selected(name: str, args: argparse.Namespace) -> bool:
    """Return whether ``--only`` is absent, or has a substring of ``name``."""
    return not args.only or any(part in name for part in args.only)


def iter_contenders(
    factories: dict[str, Callable[[], Any]], args: argparse.Namespace
) -> Iterator[tuple[str, Any]]:
    """Build the selected contenders one at a time. One that is not installed is reported.

    Args:
        factories: Each contender's factory, by name.
        args: The parsed command line.

    Yields:
        The name and the contender.
    """
    for name, build in factories.items():
        if is_selected(name, args):
            try:
                yield name, build()
            except (ImportError, OSError) as error:
                print(f'{name}: not measured: {str(error).splitlines()[0]}')


def time_predictions(predict: Callable[[Any], Any], images: Sequence) -> tuple[list[Any], float]:
    """Time a function after a warm-up call.

    Args:
        predict: The function.
        images: Its inputs.

    Returns:
        Its results, and the mean seconds for one input.
    """
    predict(images[0])
    start = get_time()
    results = [predict(image) for image in images]
    return results, (get_time() - start) / len(images)


def measure_python(*arguments: object) -> dict[str, float]:
    """Run Python with ``arguments``, and return its ``seconds`` and peak memory in ``mb``."""
    command = [sys.executable, '-c', _MEASURE_SCRIPT, sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    peak, cpu = map(float, subprocess.check_output(command).split())
    return {'seconds': cpu if ONE_CORE else time.perf_counter() - start, 'mb': peak / 1024}


def measure_command(*arguments: object) -> dict[str, float]:
    """Run the ``docmm`` command with ``arguments``, as :func:`measure_python` does."""
    return measure_python('-m', 'docmm', *arguments)


def measure_median_run(*arguments: object, run_count: int = 3) -> dict[str, float]:
    """Return the median of :func:`measure_python`, after one run that fills the caches."""
    measurements = [measure_python(*arguments) for _ in range(1 + run_count)][1:]
    return sorted(measurements, key=lambda item: item['seconds'])[run_count // 2]


def print_row(name: str, dataset_name: object, **measurements: float) -> None:
    """Print one line of results for the contender ``name``."""
    print(
        f'{name:27} {dataset_name!s:27}',
        *(
            f'{key} {value:.4f} ' if isinstance(value, float | np.floating) else f'{key} {value} '
            for key, value in measurements.items()
        ),
        flush=True,
    )
