"""Reading, converting and generating stores."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from docmm.datasets.store import Store
from docmm.errors import InputError
from docmm.io.pages import read_image

from .common import is_selected, measure_command, print_row, time_predictions

_KINDS = 'tables', 'pages', 'word-pages', 'scenes', 'receipts', 'formulas', 'clean-pages', 'denoise'


def run_read(args: argparse.Namespace) -> None:
    """Records a second, in random order: as they are stored, and with their images decoded."""
    for path in args.stores:
        store = Store(path)
        order = np.random.default_rng(0).integers(len(store), size=args.limit or 200).tolist()
        samples, read_seconds = time_predictions(store.__getitem__, order)
        decode_seconds = time_predictions(lambda sample: read_image(sample.image).shape, samples)[1]
        print_row(
            'LMDB',
            path,
            records=round(1 / read_seconds),
            decoded=round(1 / (read_seconds + decode_seconds)),
        )


def run_write(args: argparse.Namespace) -> None:
    """Records a second, start-up included. Each path given is converted, as the format that
    ``--only`` names at its index. Without paths, every generator makes ``--limit`` (100) records.
    """
    count = args.limit or 100
    commands: list[tuple]
    if args.stores:
        if len(args.only or ()) != len(args.stores):
            raise InputError('--only must name the format of each path')
        commands = [('convert', *pair) for pair in zip(args.only, args.stores, strict=True)]
    else:
        commands = [('synth', kind, '--count', count) for kind in _KINDS if is_selected(kind, args)]
    for command in commands:
        with tempfile.TemporaryDirectory() as directory:
            measurements = measure_command(
                'data', *command, '--out', store_path := Path(directory, 'store')
            )
            written = len(Store(store_path))
        print_row(
            command[0],
            command[1],
            records=written,
            per_second=written / measurements['seconds'],
            **measurements,
        )
