"""``tools/train.py`` and ``tools/test.py`` with the tiny configs, on their stores in ``data/``."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

from .common import ROOT, is_selected, measure_python, print_row


def _get_weights(config: Path, args: argparse.Namespace) -> str | None:
    """``--model``, or else the shipped weights that the config's metafile names, if any."""
    models = yaml.safe_load((config.parent / 'metafile.yml').read_bytes())['Models']
    return args.model or next((x['Weights'] for x in models if ROOT / x['Config'] == config), None)


def _iter_configs(args: argparse.Namespace) -> Iterator[Path]:
    """Yield the tiny configs whose paths contain a part of ``--only``."""
    directory = ROOT / 'configs'
    for path in sorted(directory.glob('*/[!_]*/[!_]*_tiny*.py')):
        if is_selected(str(path.relative_to(directory)), args):
            yield path


def _run_script(
    script: str, config: Path, *arguments: object
) -> tuple[dict[str, float], list[dict]]:
    """Run ``script``, and return its measurements and log records, both empty on failure."""
    with tempfile.TemporaryDirectory() as directory:
        try:
            measurements = measure_python(
                ROOT / 'tools' / script, config, *arguments, '--work-dir', directory
            )
        except subprocess.CalledProcessError:
            print(f'{config.stem}: not measured')
            return {}, []
        logs = [*Path(directory).glob('*/vis_data/scalars.json'), *Path(directory).glob('*/*.json')]
        return measurements, list(map(json.loads, logs[0].read_text().splitlines()))


def run_train(args: argparse.Namespace) -> None:
    """``--limit`` (30) steps. The first half warms up, and fills any cache of decoded pages."""
    steps = args.limit or 30
    options = [
        'train_cfg._delete_=True',
        'train_cfg.type=IterBasedTrainLoop',
        f'train_cfg.max_iters={steps}',
        *(f'{key}=None' for key in ('val_cfg', 'val_dataloader', 'val_evaluator')),
        'param_scheduler=None',
        'default_hooks.checkpoint=None',
        'default_hooks.logger.interval=1',
        'log_processor.window_size=1',
    ]
    for config in _iter_configs(args):
        # Trained weights give a detector's second stage its usual work.
        initial_weights = _get_weights(config, args)
        measurements, log = _run_script(
            'train.py',
            config,
            '--cfg-options',
            *options,
            f'load_from={initial_weights}',
            *args.cfg_options,
        )
        if log := log[steps // 2 :]:
            total_seconds, data_seconds = (
                sum(step[key] for step in log) for key in ('time', 'data_time')
            )
            print_row(
                config.stem,
                '',
                step=total_seconds / len(log),
                data_time_ratio=data_seconds / total_seconds,
                **measurements,
            )


def run_test(args: argparse.Namespace) -> None:
    """Each shipped model, or ``--model``, on the first ``--limit`` records of its test store."""
    options = [f'test_dataloader.dataset.indices={args.limit}'] * bool(args.limit)
    for config in _iter_configs(args):
        if weights := _get_weights(config, args):
            measurements, log = _run_script(
                'test.py',
                config,
                weights,
                '--cfg-options',
                'log_processor.window_size=100000',
                *options,
                *args.cfg_options,
            )
            if log:
                print_row(config.stem, '', batch=log[-1]['time'], **measurements)
