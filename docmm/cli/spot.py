"""``docmm spot``."""

import argparse

from .batch import add_batch_options, run_batch
from .console import Subparsers


def _run_spot(args: argparse.Namespace) -> int:
    from docmm.apis import SpotInferencer

    return run_batch(SpotInferencer, args, model=args.model, device=args.device)


def add_commands(commands: Subparsers) -> None:
    """Add ``spot``.

    Args:
        commands: The subparsers of ``docmm``.
    """
    parser = commands.add_parser(
        'spot', help='detect and recognize straight, rotated and curved words'
    )
    add_batch_options(parser, default_model='spotter', formats=('txt', 'hocr'))
    parser.set_defaults(run=_run_spot)
