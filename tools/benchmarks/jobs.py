"""The benchmarked jobs: each one's command, inferencer and baselines."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from docmm import apis
from docmm.apis.base import Inferencer

from .common import is_selected


@dataclass
class Job:
    """A command on stores of one ``task``. ``baselines`` are names for ``baselines.py``."""

    task: str
    command: str
    inferencer: Callable[..., Inferencer]
    baselines: list[str] = field(default_factory=list)

    def build(self, model: str | None) -> Inferencer:
        return self.inferencer(**{'model': model} if model else {})


_cropped = partial(apis.TableInferencer, cropped=True)
_JOBS = [
    Job('table', 'table --cropped', _cropped, ['rapid_table']),
    Job('table', 'table --cropped --reader none', partial(_cropped, reader=None), ['slanet']),
    Job(
        'table-detection',
        'table --reader none',
        partial(apis.TableInferencer, reader=None),
        ['img2table'],
    ),
    Job('spotting', 'spot', apis.SpotInferencer, ['rapidocr', 'tesseract']),
    Job('formula', 'formula', apis.FormulaInferencer),
    Job(
        'enhance', 'enhance --mode binarize', partial(apis.EnhanceInferencer, 'binarize'), ['doxa']
    ),
    Job('extraction', 'extract', apis.ExtractInferencer, ['rapidocr_with_rules']),
]


def iter_jobs(args: argparse.Namespace, task: str | None = None) -> Iterator[Job]:
    """Yield the jobs of ``task``, or of any task, whose commands ``--only`` selects."""
    return (job for job in _JOBS if task in (None, job.task) and is_selected(job.command, args))
