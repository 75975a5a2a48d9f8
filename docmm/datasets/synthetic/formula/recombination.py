"""Recombination of the parts of formulas. All token lists are in the normal form."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from docmm.datasets.synthetic.common.phrases import choose_item
from docmm.latex.grammar import is_well_formed

_BEGIN_ARRAY = r'\begin{array}'
_ROW_SEPARATOR = '\\\\'
_MAX_ARRAY_TOKEN_COUNT = 200  # No row is added to an array that has this many tokens.
_MAX_DONOR_CELL_TOKEN_COUNT = 14  # of a cell that is copied from one matrix to another

type _Row = list[list[str]]


def splice_formulas(formula: list[str], donor: list[str], rng: np.random.Generator) -> list[str]:
    """Join a prefix and a suffix of two formulas at a top-level ``=``, ``+`` or ``-``.

    Args:
        formula: Supplies the prefix, which is the whole formula if it has no such operator.
        donor: Supplies the suffix. If it has no such operator, it is appended after a separator.
        rng: The random generator.

    Returns:
        The tokens of the new formula.
    """

    def sample_split_index(tokens: list[str], default: int) -> int:
        indices = [
            index for index, token in enumerate(tokens) if index > 0 and token in ('=', '+', '-')
        ]
        shuffled = rng.permutation(indices).tolist()
        return next((index for index in shuffled if is_well_formed(tokens[:index])), default)

    prefix_stop = sample_split_index(formula, len(formula))
    suffix_start = sample_split_index(donor, 0)
    separator = choose_item(rng, (r'\quad', r'\qquad', '='))
    if suffix_start == 0:
        return [*formula[:prefix_stop], separator, *donor]
    return formula[:prefix_stop] + donor[suffix_start:]


def _find_group_content(tokens: Sequence[str], brace_index: int) -> slice:
    """Return the span between the opening brace at ``brace_index`` and its closing brace."""
    depths = accumulate((token == '{') - (token == '}') for token in tokens[brace_index:])
    return slice(brace_index + 1, brace_index + list(depths).index(0))


def _find_fraction_arguments(tokens: Sequence[str]) -> list[slice]:
    numerators = [
        _find_group_content(tokens, index + 1)
        for index, token in enumerate(tokens)
        if token == r'\frac'
    ]
    denominators = [_find_group_content(tokens, numerator.stop + 1) for numerator in numerators]
    return numerators + denominators


def replace_subexpression(
    formula: list[str], donor: list[str], rng: np.random.Generator
) -> list[str]:
    """Replace a random numerator or denominator with the longest one of another formula.

    Falls back to :func:`splice_formulas` if either formula has no fraction.

    Args:
        formula: The formula in which to replace.
        donor: Supplies the replacement.
        rng: The random generator.

    Returns:
        The tokens of the new formula.
    """
    spans = _find_fraction_arguments(formula)
    if not spans or not (donor_spans := _find_fraction_arguments(donor)):
        return splice_formulas(formula, donor, rng)
    span = choose_item(rng, spans)
    replacement = max((donor[donor_span] for donor_span in donor_spans), key=len)
    return formula[: span.start] + replacement + formula[span.stop :]


def _serialize_rows(rows: Sequence[_Row]) -> list[str]:
    tokens: list[str] = []
    for row in rows:
        for cell in row:
            tokens += ['{', *cell, '}', '&']
        tokens[-1] = _ROW_SEPARATOR
    return tokens


def _split_at_equals_sign(tokens: list[str]) -> _Row:
    """Split into three cells at the first top-level ``=``. Without one, the first two are empty."""
    for index, token in enumerate(tokens):
        if token == '=' and is_well_formed(tokens[:index]):
            return [tokens[:index], ['='], tokens[index + 1 :]]
    return [[], [], tokens]


def stack_formulas(formulas: Sequence[list[str]], rng: np.random.Generator) -> list[str]:
    """Make an array with one formula per row, sometimes aligned at the equals signs.

    Args:
        formulas: The rows, which are shuffled.
        rng: The random generator.

    Returns:
        The tokens of the array.
    """
    column_spec = choose_item(rng, ('l', 'l', 'c', 'c', 'rcl', 'lcl'))
    rows = [
        _split_at_equals_sign(formulas[index]) if len(column_spec) > 1 else [formulas[index]]
        for index in rng.permutation(len(formulas))
    ]
    tokens = [_BEGIN_ARRAY, '{', *column_spec, '}', *_serialize_rows(rows), r'\end{array}']
    return [r'\left\{', *tokens, r'\right.'] if rng.random() < 0.15 else tokens


def _parse_first_array(tokens: Sequence[str]) -> tuple[slice, list[_Row], int]:
    """Return the span of the column specification, the rows, and the index after the last row."""
    column_spec_span = _find_group_content(tokens, tokens.index(_BEGIN_ARRAY) + 1)
    rows = []
    row: _Row = []
    index = column_spec_span.stop + 1
    while tokens[index] == '{':
        cell_span = _find_group_content(tokens, index)
        row.append(list(tokens[cell_span]))
        if tokens[cell_span.stop + 1] == _ROW_SEPARATOR:
            rows.append(row)
            row = []
        index = cell_span.stop + 2
    return column_spec_span, rows, index


def has_array(tokens: Sequence[str]) -> bool:
    r"""Check whether :func:`rearrange_array` accepts a formula.

    Args:
        tokens: A well-formed formula.

    Returns:
        Whether it has a non-empty first array and no ``\hline``.
    """
    if _BEGIN_ARRAY not in tokens or r'\hline' in tokens:
        return False
    _, rows, _ = _parse_first_array(tokens)
    return bool(rows)


def rearrange_array(formula: list[str], donor: list[str], rng: np.random.Generator) -> list[str]:
    """Resample the cells of a formula's first array.

    A matrix gets a new shape and some cells of ``donor``. Any other array gets a new number of
    rows, and each cell stays in its column.

    Args:
        formula: A formula that satisfies :func:`has_array`.
        donor: Another such formula.
        rng: The random generator.

    Returns:
        The tokens of the new formula.
    """
    column_spec_span, rows, rows_stop = _parse_first_array(formula)
    column_spec = formula[column_spec_span]
    row_count = choose_item(rng, (2, 2, 3, 3, 4, 4, 5, 6, 8))
    cells = [cell for row in rows for cell in row]
    is_matrix = (
        len(set(column_spec)) == 1 and max(map(len, cells)) <= 2 * _MAX_DONOR_CELL_TOKEN_COUNT
    )
    if is_matrix:
        _, donor_rows, _ = _parse_first_array(donor)
        zero_count = choose_item(rng, (0, 0, len(cells), 3 * len(cells)))
        cells += [
            cell for row in donor_rows for cell in row if len(cell) <= _MAX_DONOR_CELL_TOKEN_COUNT
        ]
        cells += [['0']] * zero_count
        column_counts = (1, len(column_spec), min(row_count, 6), choose_item(rng, (2, 3, 4, 7)))
        column_spec = column_spec[:1] * choose_item(rng, column_counts)
        new_rows = [[choose_item(rng, cells) for _ in column_spec] for _ in range(row_count)]
    else:
        columns = [
            [row[column] for row in rows if column < len(row)]
            for column in range(max(map(len, rows)))
        ]
        new_rows = []
        for _ in range(row_count):
            cell_count = len(choose_item(rng, rows))
            new_rows.append([choose_item(rng, column) for column in columns[:cell_count]])
    while len(new_rows) > 2 and len(_serialize_rows(new_rows[:-1])) >= _MAX_ARRAY_TOKEN_COUNT:
        new_rows.pop()
    prefix = formula[: column_spec_span.start]
    return [*prefix, *column_spec, '}', *_serialize_rows(new_rows), *formula[rows_stop:]]
