"""The options and the batch loop that the task commands share."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from .console import add_inference_options, create_progress_bar, make_range_parser, print_warning
from .errors import format_error

if TYPE_CHECKING:
    from docmm.apis.base import Inferencer
    from docmm.io.inputs import SkippedPath
    from docmm.io.pages import Page
    from docmm.structures.results import PageResult

_MAX_SUMMARY_NAMES = 5
_PAGE_RANGE_PATTERN = r'(?P<first>[1-9]\d*)(?P<dash>-(?P<last>[1-9]\d*)?)?'


def _parse_page_range(text: str) -> tuple[int, float] | None:
    """Parse ``3``, ``3-5`` or ``3-`` to its first and last page numbers, or None if invalid."""
    match = re.fullmatch(_PAGE_RANGE_PATTERN, text)
    if not match:
        return None
    first = int(match['first'])
    if not match['dash']:
        return first, first
    last = int(match['last']) if match['last'] else math.inf
    return (first, last) if first <= last else None


@dataclass
class PageRanges:
    """A container of 0-based page indices.

    Attributes:
        ranges: Inclusive ``(first, last)`` pairs of 1-based page numbers. ``last`` may be infinite.
    """

    ranges: list[tuple[int, float]]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse the value of ``--pages``.

        Args:
            text: Comma-separated ranges of 1-based page numbers, such as ``1,3-5,8-``.

        Returns:
            The selected pages.

        Raises:
            argparse.ArgumentTypeError: A range is malformed or descending.
        """
        ranges = []
        for range_text in text.replace(' ', '').split(','):
            page_range = _parse_page_range(range_text)
            if page_range is None:
                raise argparse.ArgumentTypeError(
                    f'{text!r} is not like 1,3-5,8- (ascending ranges; pages count from 1)'
                )
            ranges.append(page_range)
        return cls(ranges)

    def __contains__(self, index: object) -> bool:
        if not isinstance(index, int):
            return False
        return any(first <= index + 1 <= last for first, last in self.ranges)


def add_batch_options(
    parser: argparse.ArgumentParser, default_model: str | None = None, formats: Sequence[str] = ()
) -> None:
    """Add the options that :func:`run_batch` reads, with ``--model`` and ``--device``.

    Args:
        parser: The parser of a task command.
        default_model: The default of ``--model``. None means that ``--mode`` selects it.
        formats: The output formats other than JSON. If empty, there is no ``--format``.
    """

    def parse_formats(text: str) -> list[str]:
        names = [name.strip() for name in text.lower().split(',')]
        if not set(names) <= {'json', *formats}:
            raise argparse.ArgumentTypeError(f'choose from {", ".join(formats)}; got {text!r}')
        return names

    parser.add_argument('--out', type=Path, required=True, metavar='DIR', help='output directory')
    parser.set_defaults(format=[])
    if formats:
        parser.add_argument(
            '--format',
            type=parse_formats,
            default=[],
            help=f'output formats in addition to JSON: {",".join(formats)}',
        )
    parser.add_argument(
        '--model',
        default=default_model,
        help=f'pretrained model or exported weights (default: {default_model or "by --mode"})',
    )
    add_inference_options(parser)
    parser.add_argument(
        '--pages', type=PageRanges.parse, help='1-based page ranges, such as 1,3-5 (default: all)'
    )
    parser.add_argument('--vis', action='store_true', help='save a visualization of each page')
    parser.add_argument('--password', metavar='TEXT', help='password of encrypted PDFs')
    parser.add_argument(
        '--threads',
        type=make_range_parser(int, 1, 1024),
        metavar='N',
        help='maximum CPU threads (default: by OMP_NUM_THREADS, affinity and CPU quota)',
    )


def _exclude_result_files(
    skipped: list[SkippedPath], output_bases: Sequence[Path], formats: Sequence[str]
) -> list[SkippedPath]:
    """Exclude earlier results in ``formats``, which an output directory among the inputs holds."""
    bases = {base.resolve() for base in output_bases} if skipped else set()

    def is_result_file(path: Path) -> bool:
        base = path.parent.resolve() / path.stem
        return path.suffix[1:] in formats and not bases.isdisjoint([base, base.with_suffix('')])

    return [entry for entry in skipped if not is_result_file(entry.path)]


def _format_summary(
    input_count: int, failure_count: int, partial_count: int, skipped: list[SkippedPath]
) -> str:
    summary = f'results for {input_count - failure_count} of {input_count + len(skipped)} files'
    if partial_count:
        summary += f'; {partial_count} incomplete'
    if skipped:
        names = [repr(entry.path.name) for entry in skipped[:_MAX_SUMMARY_NAMES]]
        ellipsis = ', ...' if len(skipped) > len(names) else ''
        summary += f'; {len(skipped)} skipped: {", ".join(names)}{ellipsis}'
    return summary


def run_batch(
    inferencer_class: type[Inferencer], args: argparse.Namespace, **inferencer_options: Any
) -> int:
    """Run an inferencer on every input, and save the results.

    An input or a page that fails is reported in one line, and does not stop the others.

    Args:
        inferencer_class: The task's inferencer. It is constructed after the paths are validated.
        args: The parsed options of :func:`add_batch_options`.
        **inferencer_options: The arguments of the inferencer's constructor.

    Returns:
        The exit status: 1 if any input or page failed, otherwise 0.
    """
    from docmm.apis.batching import RECOVERABLE_ERRORS
    from docmm.apis.saving import iter_partial_results
    from docmm.errors import PartialResultError
    from docmm.io.inputs import search_inputs
    from docmm.io.output_paths import exclude_previous_outputs
    from docmm.io.page_errors import translate_resource_errors
    from docmm.runtime.threads import limit_threads

    limit_threads(args.threads)
    inputs, skipped = search_inputs(args.inputs, inferencer_class.suffixes)
    inputs = exclude_previous_outputs(inputs, args.out, inferencer_class.outputs)
    args.out.mkdir(parents=True, exist_ok=True)
    inferencer = inferencer_class(**inferencer_options)
    transactions = inferencer.create_transactions(args.out, inputs)
    output_bases = [transaction.default_base for transaction in transactions]
    skipped = _exclude_result_files(skipped, output_bases, ['json', *inferencer.exporters])
    for entry in skipped:
        print_warning(f'{entry.path}: skipped: {entry.reason}')
    failure_count = partial_count = 0
    with create_progress_bar() as progress_bar:
        task_id = progress_bar.add_task('', total=len(inputs))

        def handle_page(input_index: int, page: Page, result: PageResult) -> None:
            progress_bar.update(task_id, description=f'page {page.index + 1}')
            for warning in result.warnings:
                print_warning(f'{inputs[input_index].path}: page {page.index + 1}: {warning}')
            if args.vis:
                inferencer.save_visualization(transactions[input_index], page, result)

        paths = [str(input_file.path) for input_file in inputs]
        results_by_input = inferencer.iterate_many(
            paths, args.dpi, args.pages, handle_page, password=args.password
        )
        for input_file, transaction, results in zip(
            inputs, transactions, results_by_input, strict=True
        ):
            errors: list[Exception] = []
            page_results = iter_partial_results(results, errors)
            try:
                with translate_resource_errors():
                    messages = inferencer.save(transaction, page_results, args.format)
                for message in messages:
                    print_warning(f'{input_file.path}: {message}')
                partial_count += bool(errors)
            except PartialResultError as error:  # The other pages are saved.
                errors.append(error)
                partial_count += 1
            except RECOVERABLE_ERRORS as error:
                errors.append(error)
                failure_count += 1
            for message in map(format_error, errors):
                print_warning(f'{input_file.path}: {message}')
            progress_bar.advance(task_id)
    print(f'{args.out}: {_format_summary(len(inputs), failure_count, partial_count, skipped)}')
    return 1 if failure_count or partial_count else 0
