"""What ten times the pixels, cells, words or pages costs in time and in memory."""

import argparse
import multiprocessing
import resource
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from PIL import Image, ImageDraw

from docmm.exporters.pages import write_pages
from docmm.imaging.text_rendering import TextRenderer, list_font_families
from docmm.io.inputs import InputFile

from .common import get_time, print_row
from .jobs import Job, iter_jobs

# Of the reference page.
_ROW_COUNT = 20
_COLUMN_COUNT = 6
_FONT_SIZE = 16  # pixels


def _draw_table_page(rows: int, columns: int, size: float = _FONT_SIZE) -> Image.Image:
    """A page that a ruled table of numbers fills, one in each cell."""
    cell_width = 6 * size
    cell_height = 2 * size
    margin = 3 * size
    right = margin + columns * cell_width
    bottom = margin + rows * cell_height
    page = Image.new('RGB', (round(right + margin), round(bottom + margin)), 'white')
    draw = ImageDraw.Draw(page)
    rng = np.random.default_rng(0)
    renderer = TextRenderer(list_font_families(False)[0].regular, round(size))
    for row, column in np.ndindex(rows, columns):
        x = margin + column * cell_width
        y = margin + row * cell_height
        draw.rectangle(
            (x, y, x + cell_width, y + cell_height), outline='black', width=round(size / _FONT_SIZE)
        )
        renderer.draw(draw, [f'{10 ** rng.uniform(0, 3):.2f}'], (x + size / 2, y + 0.4 * size))
    page.info['dpi'] = 200, 200
    return page


def _draw_formula(rows: int, columns: int, size: float = _FONT_SIZE) -> Image.Image:
    """A sum with a term for each 40 cells of the grid."""
    text = '+'.join(f'{n + 2}{"abcdxyz"[n % 7]}' for n in range(rows * columns // 40))
    font = FontProperties(size=size, math_fontfamily='cm')
    foreground = np.asarray(MathTextParser('agg').parse(f'${text}$', 144, font).image)
    page = Image.fromarray(255 - np.pad(foreground, round(size))).convert('RGB')
    page.info['dpi'] = 200, 200
    return page


def _make_cases(draw: Callable[..., Image.Image]) -> dict[str, list[Image.Image]]:
    reference = draw(_ROW_COUNT, _COLUMN_COUNT)
    return {
        'reference.png': [reference],
        'pixels.png': [draw(_ROW_COUNT, _COLUMN_COUNT, _FONT_SIZE * 10**0.5)],
        'cells or words.png': [draw(5 * _ROW_COUNT, 2 * _COLUMN_COUNT)],
        'pages.tif': [reference] * 10,
    }


def _measure_job(job: Job, model: str | None, path: Path) -> tuple[float, float]:
    """The minimum seconds of a few runs from file to file, and the process's peak memory."""
    inferencer = job.build(model)
    times: list[float] = []
    while len(times) < 2 or (len(times) < 10 and sum(times) < 2):
        start = get_time()
        inputs = [InputFile(path, path.name)]
        (transaction,) = inferencer.create_transactions(path.with_name('out'), inputs)
        inferencer.save(transaction, inferencer.iterate(path))
        times.append(get_time() - start)
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run(args: argparse.Namespace) -> None:
    """Each case has a new process, and one forked from a small one, so that its peak is its own."""
    context = multiprocessing.get_context('forkserver')
    for job in iter_jobs(args):
        job.build(args.model)  # fills the cache
        reference = None
        for name, pages in _make_cases(
            _draw_formula if job.task == 'formula' else _draw_table_page
        ).items():
            with (
                tempfile.TemporaryDirectory() as directory,
                ProcessPoolExecutor(1, context) as pool,
            ):
                write_pages(path := Path(directory, name), pages, '')
                seconds, mb = pool.submit(_measure_job, job, args.model, path).result()
            reference = reference or (seconds, mb)
            ratios = {'time_ratio': seconds / reference[0], 'memory_ratio': mb / reference[1]}
            print_row(job.command, path.stem, seconds=seconds, mb=mb, **ratios)
