"""``docmm data``: create, validate and visualize LMDB stores."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from docmm.datasets.converters import FORMATS, read_labels
from docmm.datasets.synthetic import KINDS, generate_entries
from docmm.errors import OptionError

from .console import (
    Subparsers,
    add_inference_options,
    make_range_parser,
    print_warning,
    track_progress,
)

if TYPE_CHECKING:
    from docmm.datasets.build import Entry

_DEFAULT_VAL_FRACTION = 0.1
_parse_count = make_range_parser(int, 1, 10**9)
_parse_index = make_range_parser(int, 0, 10**9)


def _write_entries(
    entries: Iterable[Entry], task: str, args: argparse.Namespace, entry_count: int | None = None
) -> int:
    """Write the stores that ``args`` names. The status is 1 if any entry was rejected."""
    from docmm.datasets.build import write_stores

    if args.val_fraction and not args.val_out:
        raise OptionError('--val-fraction requires --val-out, the path of the validation store')
    statistics = write_stores(
        track_progress(entries, 'Writing', entry_count),
        task,
        args.out,
        print_warning,
        val_out=args.val_out,
        val_fraction=args.val_fraction or _DEFAULT_VAL_FRACTION,
        overwrite=args.overwrite,
    )
    for path, record_count in statistics.written_counts.items():
        print(f'{path}: {record_count:,} records')
    if statistics.rejected_count:
        print_warning(f'skipped {statistics.rejected_count:,} invalid record(s), listed above')
        return 1
    return 0


def _load_and_write_entries(
    entries: Iterable[Entry], task: str, args: argparse.Namespace, entry_count: int | None = None
) -> int:
    from docmm.datasets.parallel import load_entries

    with closing(load_entries(entries, task, entry_count)) as loaded_entries:
        return _write_entries(loaded_entries, task, args, entry_count)


def _run_convert(args: argparse.Namespace) -> int:
    task, entries = read_labels(args.format, args.labels, args.images)
    return _load_and_write_entries(entries, task, args)


def _run_synth(args: argparse.Namespace) -> int:
    from docmm.datasets.synthetic.options import SynthesisOptions

    values = {field.name: getattr(args, field.name) for field in fields(SynthesisOptions)}
    task, entries = generate_entries(SynthesisOptions(**values))
    return _load_and_write_entries(entries, task, args, entry_count=args.count)


def _run_label(args: argparse.Namespace) -> int:
    from docmm.apis.labeling import PseudoLabeler

    labeler = PseudoLabeler(
        reader=args.reader, model=args.model, min_score=args.least_score, device=args.device
    )
    entries = labeler.iter_entries(args.inputs, args.dpi, args.password)
    return _write_entries(entries, 'spotting', args)


def _run_check(args: argparse.Namespace) -> int:
    from docmm.datasets.build import iter_store_entries
    from docmm.datasets.parallel import load_entries
    from docmm.datasets.store import Store

    if args.format or args.source.is_file():
        task, entries = read_labels(args.format or 'jsonl', args.source, args.images)
    else:
        store = Store(args.source)
        task = store.task
        entries = iter_store_entries(store)
    record_count = 0
    invalid_count = 0
    with closing(load_entries(entries, task)) as loaded_entries:
        for entry in track_progress(loaded_entries, 'Checking'):
            _, errors = entry.load_validated(task)
            record_count += 1
            if errors:
                invalid_count += 1
            for error in errors:
                print_warning(error)
    print(f'{args.source}: {record_count:,} records, {invalid_count:,} invalid')
    return 1 if invalid_count or not record_count else 0


def _run_browse(args: argparse.Namespace) -> None:
    from docmm.datasets.store import Store
    from docmm.io.files import encode_png, sanitize_file_name, write_atomically
    from docmm.visualization.samples import draw_sample

    store = Store(args.store)
    indices = range(args.start, min(args.start + args.count, len(store)))
    for index in track_progress(indices, 'Drawing'):
        sample = store[index]
        path = args.out / f'{index}_{sanitize_file_name(sample.name)}.png'
        write_atomically(path, encode_png(draw_sample(sample)))
    print(f'{args.out}: {len(indices)} images')


def _add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--out', type=Path, required=True, help='path of the output store')
    parser.add_argument('--val-out', type=Path, help='path of a second store, for validation')
    parser.add_argument(
        '--val-fraction',
        type=make_range_parser(float, 0.0001, 0.9),
        help=f'fraction of the records for --val-out (default: {_DEFAULT_VAL_FRACTION})',
    )
    parser.add_argument('--overwrite', action='store_true', help='replace an existing store')


def _add_images_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--images', type=Path, help='image directory, if the images are not beside the labels'
    )


def _add_convert_command(commands: Subparsers) -> None:
    parser = commands.add_parser('convert', help='create a store from labels and images')
    parser.add_argument('format', choices=FORMATS)
    parser.add_argument('labels', type=Path, help='label file, or directory of label files')
    _add_output_options(parser)
    _add_images_option(parser)
    parser.set_defaults(run=_run_convert)


def _add_synth_command(commands: Subparsers) -> None:
    parser = commands.add_parser('synth', help='create a store of synthetic samples')
    parser.add_argument('kind', choices=KINDS)
    parser.add_argument(
        '--held-out',
        action='store_true',
        help='for words, receipts and degraded pages: use the test fonts, words and overlays',
    )
    parser.add_argument('--count', type=_parse_count, default=1000)
    parser.add_argument('--seed', type=_parse_index, default=0)
    parser.add_argument(
        '--no-system-fonts',
        dest='system_fonts',
        action='store_false',
        help='use neither system fonts nor TeX, so that every machine has the same fonts',
    )
    parser.add_argument('--tables', type=Path, help='for pages: store of additional tables')
    parser.add_argument('--formulas', type=Path, help='file with one formula per line')
    parser.add_argument('--ink', type=Path, help='for handwriting: InkML with labeled symbols')
    parser.add_argument('--like', type=Path, help='for reprints: store of documents with lines')
    parser.add_argument('--words', type=Path, help='file of words, in descending frequency')
    _add_output_options(parser)
    parser.set_defaults(run=_run_synth)


def _add_label_command(commands: Subparsers) -> None:
    parser = commands.add_parser('label', help='create a store of pseudo-labeled words from images')
    add_inference_options(parser)
    parser.add_argument('--password', metavar='TEXT', help='password of encrypted PDFs')
    parser.add_argument(
        '--reader',
        default='rapidocr',
        help='text recognizer, as for docmm table (default: %(default)s)',
    )
    parser.add_argument(
        '--model', default='spotter', help='spotter that detects the words (default: %(default)s)'
    )
    parser.add_argument(
        '--least-score',
        type=make_range_parser(float, 0, 1),
        default=0.9,
        help='minimum recognition score of a label (default: %(default)s)',
    )
    _add_output_options(parser)
    parser.set_defaults(run=_run_label)


def _add_check_command(commands: Subparsers) -> None:
    parser = commands.add_parser('check', help='report the record and field of each invalid label')
    parser.add_argument('source', type=Path, help='store, or labels as for convert')
    parser.add_argument('--format', choices=FORMATS, help='label format (default: jsonl)')
    _add_images_option(parser)
    parser.set_defaults(run=_run_check)


def _add_browse_command(commands: Subparsers) -> None:
    parser = commands.add_parser('browse', help='visualize labels and their training targets')
    parser.add_argument('store', type=Path)
    parser.add_argument('--out', type=Path, required=True, help='output directory')
    parser.add_argument('--start', type=_parse_index, default=0)
    parser.add_argument('--count', type=_parse_count, default=20)
    parser.set_defaults(run=_run_browse)


def add_commands(commands: Subparsers) -> None:
    """Add ``data`` and its subcommands.

    Args:
        commands: The subparsers of ``docmm``.
    """
    parser = commands.add_parser('data', help='create, validate and visualize LMDB stores')
    data_commands = parser.add_subparsers(required=True, metavar='ACTION')
    _add_convert_command(data_commands)
    _add_synth_command(data_commands)
    _add_label_command(data_commands)
    _add_check_command(data_commands)
    _add_browse_command(data_commands)
