"""Measure docmm and its baselines side by side. Run it on an idle machine, or with ``--core``.

The baselines come with ``pip install ".[benchmark]"``. ``docs/benchmarks.md`` has the results, and
the commands that make the stores.
"""

import argparse
import os
from importlib import import_module
from pathlib import Path

from docmm.cli.errors import exit_on_input_error

# Each suite's module and function. Most need no torch, so only the one that runs is imported.
STORE_SUITES = {
    'structure': 'table.run',
    'robustness': 'table.run_robustness',
    'filled': 'table.run_filled',
    'detection': 'table_detection.run',
    'spotting': 'spotting.run',
    'binarize': 'enhance.run_binarize',
    'restore': 'enhance.run_restore',
    'refiner': 'enhance.run_refiner',
    'harm': 'enhance.run_harm',
    'formula': 'formula.run',
    'formula-speed': 'formula.run_speed',
    'extraction': 'extraction.run',
    'commands': 'commands.run',
    'inferencers': 'commands.run_inferencers',
    'teds': 'teds.run',
    'int8': 'int8.run',
    'read': 'data.run_read',
}
SUITES = STORE_SUITES | {
    'start': 'commands.run_start',
    'scaling': 'scaling.run',
    'page': 'enhance.run_page',
    'train': 'scripts.run_train',
    'test': 'scripts.run_test',
    'train-step': 'train_step.run',
    'write': 'data.run_write',
}

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('suite', choices=SUITES)
    parser.add_argument('stores', nargs='*', type=Path, help='to measure on')
    parser.add_argument('--limit', type=int, help='use this many evenly spaced records, or steps')
    parser.add_argument('--only', nargs='+', help='run the contenders whose names contain these')
    parser.add_argument(
        '--part', type=int, help='for commands: the files that a slow baseline gets'
    )
    parser.add_argument('--model', help='a shipped name or exported weights, for most suites')
    parser.add_argument('--cfg-options', nargs='+', default=[], help='for train and test')
    parser.add_argument('--core', type=int, help='run on this core alone, and count CPU time')
    args = parser.parse_args()
    if args.core is not None:
        os.sched_setaffinity(0, {args.core})
        os.environ.update(BENCHMARK_ONE_CORE='1', OMP_NUM_THREADS='1')  # for child processes too
    if not args.stores and args.suite in STORE_SUITES:
        parser.error(f'{args.suite} needs at least one store')
    if args.suite == 'train-step':
        os.environ.setdefault('THP_MEM_ALLOC_ENABLE', '1')  # as in train.py, for every contender
    module, function = SUITES[args.suite].split('.')
    with exit_on_input_error():
        getattr(import_module(f'benchmarks.{module}'), function)(args)
