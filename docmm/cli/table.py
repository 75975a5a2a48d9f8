"""``docmm table``."""

import argparse

from docmm.ocr import DEFAULT_TEXT_RECOGNIZER, TEXT_RECOGNIZER_NAMES

from .batch import add_batch_options, run_batch
from .console import Subparsers


def _run_table(args: argparse.Namespace) -> int:
    from docmm.apis import TableInferencer

    return run_batch(
        TableInferencer,
        args,
        model=args.model,
        detector=args.detector,
        cropped=args.cropped,
        reader=args.reader,
        device=args.device,
        ocr=args.ocr,
    )


def add_commands(commands: Subparsers) -> None:
    """Add ``table``.

    Args:
        commands: The subparsers of ``docmm``.
    """
    parser = commands.add_parser('table', help='extract tables and their text from images and PDFs')
    add_batch_options(
        parser, default_model='split-merge', formats=('html', 'xlsx', 'docx', 'csv', 'md')
    )
    parser.add_argument(
        '--cropped', action='store_true', help='each page is one table: skip detection'
    )
    parser.add_argument(
        '--detector',
        default='table-detector',
        help='pretrained model or exported weights (default: %(default)s)',
    )
    parser.add_argument(
        '--reader',
        default=DEFAULT_TEXT_RECOGNIZER,
        help=f'text recognizer for OCR: {TEXT_RECOGNIZER_NAMES} (default: %(default)s)',
    )
    parser.add_argument(
        '--ocr',
        choices=('auto', 'always', 'never'),
        default='auto',
        help="auto: use a PDF's text layer where the page confirms it, and OCR elsewhere; "
        'always: ignore the text layer; never: use only the text layer (default: %(default)s)',
    )
    parser.set_defaults(run=_run_table)
