"""``docmm enhance``."""

import argparse

from docmm.structures import MODES

from .batch import add_batch_options, run_batch
from .console import Subparsers, make_range_parser


def _run_enhance(args: argparse.Namespace) -> int:
    from docmm.apis import EnhanceInferencer

    return run_batch(
        EnhanceInferencer,
        args,
        mode=args.mode,
        model=args.model,
        steps=args.steps,
        refine_only=args.refine_only,
        device=args.device,
        defer_pdfs=True,
    )


def add_commands(commands: Subparsers) -> None:
    """Add ``enhance``.

    Args:
        commands: The subparsers of ``docmm``.
    """
    parser = commands.add_parser(
        'enhance', help='binarize, denoise or deblur pages, or remove watermarks or seals'
    )
    add_batch_options(parser)
    parser.add_argument('--mode', choices=MODES, required=True)
    parser.add_argument(
        '--steps',
        type=make_range_parser(int, 0, 100),
        default=5,
        help='diffusion steps of the refiner; 0 disables it (default: %(default)s)',
    )
    parser.add_argument(
        '--refine-only', action='store_true', help="run only the refiner, on another tool's output"
    )
    parser.set_defaults(run=_run_enhance)
