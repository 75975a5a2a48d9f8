"""``docmm formula``."""

import argparse

from .batch import add_batch_options, run_batch
from .console import Subparsers, make_range_parser


def _run_formula(args: argparse.Namespace) -> int:
    from docmm.apis import FormulaInferencer

    return run_batch(
        FormulaInferencer,
        args,
        model=args.model,
        beam=args.beam,
        n_best=args.n_best,
        device=args.device,
    )


def add_commands(commands: Subparsers) -> None:
    """Add ``formula``.

    Args:
        commands: The subparsers of ``docmm``.
    """
    parser = commands.add_parser('formula', help='recognize formula images or InkML as LaTeX')
    add_batch_options(parser, default_model='formula', formats=('tex', 'mathml'))
    parse_size = make_range_parser(int, 1, 50)
    parser.add_argument(
        '--beam', type=parse_size, default=5, help='beam size (default: %(default)s)'
    )
    parser.add_argument(
        '--n-best', type=parse_size, default=1, help='number of hypotheses (default: %(default)s)'
    )
    parser.set_defaults(run=_run_formula)
