"""Progress bars, warnings and options that the commands share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]


def print_warning(message: str) -> None:
    """Print one line to standard error.

    Args:
        message: The text. Control characters, which a file name may contain, are escaped.
    """
    escaped = ''.join(char if char.isprintable() else ascii(char)[1:-1] for char in message)
    print(escaped, file=sys.stderr)


def create_progress_bar() -> Progress:
    """Create a transient progress bar on standard error.

    Returns:
        The bar. It is disabled unless standard error is a terminal.
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        redirect_stdout=False,
    )


def track_progress[T](
    items: Iterable[T], description: str, total: int | None = None
) -> Iterator[T]:
    """Show a progress bar while iterating.

    Args:
        items: The iterable to track.
        description: The label of the bar.
        total: The item count, if it is known and ``items`` has no length.

    Yields:
        The elements of ``items``.
    """
    with create_progress_bar() as progress_bar:
        yield from progress_bar.track(items, total, description=description)


def make_range_parser(
    number_type: type[int | float], minimum: float, maximum: float
) -> Callable[[str], float]:
    """Make an argparse ``type`` for a number in a closed interval.

    Args:
        number_type: ``int`` or ``float``.
        minimum: The smallest valid value.
        maximum: The largest valid value.

    Returns:
        A function that parses one argument, or raises ``ArgumentTypeError``.
    """

    def parse_number(text: str) -> float:
        message = f'must be from {minimum:,} to {maximum:,} ({number_type.__name__}), got {text!r}'
        try:
            value = number_type(text)
        except ValueError:
            raise argparse.ArgumentTypeError(message) from None
        if not minimum <= value <= maximum:
            raise argparse.ArgumentTypeError(message)
        return value

    return parse_number


def add_inference_options(parser: argparse.ArgumentParser) -> None:
    """Add the inputs, ``--device`` and ``--dpi``.

    Args:
        parser: The parser of a command that runs a model on images and PDFs.
    """
    parser.add_argument(
        'inputs', nargs='+', type=Path, metavar='INPUT', help='images, PDFs or directories'
    )
    parser.add_argument('--device', help='cpu, cuda or cuda:N (default: CUDA if available)')
    parser.add_argument(
        '--dpi',
        type=make_range_parser(float, 30, 1200),
        default=200,
        help='resolution at which PDFs are rendered (default: %(default)s)',
    )
