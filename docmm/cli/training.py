"""``docmm train`` and ``docmm test``. :mod:`docmm.cli.launch` parses their arguments."""

import os
import time

from .console import Subparsers


def _run_train(argv: list[str]) -> None:
    start_time = time.monotonic()
    # Huge pages for large tensors avoid most page faults on a CPU. torch reads this variable once.
    os.environ.setdefault('THP_MEM_ALLOC_ENABLE', '1')
    from .launch import run_training

    run_training(argv, start_time)


def _run_test(argv: list[str]) -> None:
    from .launch import run_testing

    run_testing(argv)


COMMANDS = {'train': _run_train, 'test': _run_test}
"""By command name: the function that takes its unparsed arguments."""


def add_commands(commands: Subparsers) -> None:
    """List ``train`` and ``test`` in the top-level help.

    Args:
        commands: The subparsers of ``docmm``.
    """
    for name in COMMANDS:
        commands.add_parser(name, help=f'{name} the model of a config')
