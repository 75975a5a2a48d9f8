"""The ``docmm`` command. Each subcommand imports its dependencies only when it runs."""

import argparse
import sys

import docmm

from . import data, enhance, extract, formula, models, spot, table, training
from .errors import exit_on_input_error

_INTERRUPTED_STATUS = 130  # 128 + SIGINT


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog='docmm', description='Document AI for OpenMMLab.')
    parser.add_argument('--version', action='version', version=f'docmm {docmm.__version__}')
    commands = parser.add_subparsers(required=True, metavar='COMMAND')
    for module in (table, spot, formula, enhance, extract, data, training, models):
        module.add_commands(commands)
    return parser


def _run_command(argv: list[str]) -> int:
    if argv and argv[0] in training.COMMANDS:
        # These have their own parsers, which import mmengine.
        training.COMMANDS[argv[0]](argv[1:])
        return 0
    args = _build_parser().parse_args(argv)
    return args.run(args) or 0


def main(argv: list[str] | None = None) -> int:
    """Run one subcommand.

    Args:
        argv: The arguments after the program name. Defaults to those of this process.

    Returns:
        The exit status: 0 on success, 1 if some inputs failed, 130 after an interrupt.

    Raises:
        SystemExit: The arguments are invalid, or an input error stopped the command.
    """
    try:
        with exit_on_input_error():
            return _run_command(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
