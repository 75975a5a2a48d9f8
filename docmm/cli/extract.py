"""``docmm extract``."""

import argparse

from .batch import add_batch_options, run_batch
from .console import Subparsers, make_range_parser


def _run_extract(args: argparse.Namespace) -> int:
    from docmm.apis import ExtractInferencer

    return run_batch(
        ExtractInferencer,
        args,
        model=args.model,
        keys=args.keys,
        questions=args.question,
        total=args.total,
        lines=args.lines,
        keep_ratio=args.keep_ratio,
        device=args.device,
    )


def _parse_keys(text: str) -> list[str]:
    return [key.strip() for key in text.split(',') if key.strip()]


def add_commands(commands: Subparsers) -> None:
    """Add ``extract``.

    Args:
        commands: The subparsers of ``docmm``.
    """
    parser = commands.add_parser('extract', help='extract fields from receipts; answer questions')
    add_batch_options(parser, default_model='serum')
    parser.add_argument(
        '--keys',
        type=_parse_keys,
        metavar='KEY,KEY',
        help="fields to extract (default: all of the model's keys)",
    )
    parser.add_argument(
        '--question',
        action='append',
        default=[],
        metavar='TEXT',
        help='question to answer; may be repeated',
    )
    parser.add_argument('--total', action='store_true', help='decode all fields as one record')
    parser.add_argument('--lines', action='store_true', help='also detect and recognize text lines')
    parser.add_argument(
        '--keep-ratio',
        type=make_range_parser(float, 0.001, 1),
        metavar='R',
        help='fraction of image tokens that the text decoder gets (default: 0.1; 0.2 with --total)',
    )
    parser.set_defaults(run=_run_extract)
