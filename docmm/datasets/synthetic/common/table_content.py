"""The grid, spans and cell text of synthetic tables."""

from dataclasses import dataclass

import numpy as np

from docmm.structures import Cell, Table

from .phrases import choose_item, make_value_sampler, sample_phrase

TABLE_TYPES = ('results', 'results', 'invoice', 'statement', 'spreadsheet', 'prose')
TEXT_COLUMN_TYPES = ('label', 'word', 'prose', 'date', 'code')
_NUMERIC_COLUMN_TYPES = (
    'count',
    'grouped',
    'decimal',
    'mean_std',
    'frequency',
    'interval',
    'percent',
    'flag',
)


@dataclass
class TableContent:
    """A table before layout.

    Attributes:
        table: The cells, without boxes.
        column_types: The value type of each column.
        bold_rows: Indices of the body rows that are bold.
    """

    table: Table
    column_types: list[str]
    bold_rows: set[int]


def _sample_column_types(rng: np.random.Generator, table_type: str) -> list[str]:
    def sample_types(candidates: tuple[str, ...], min_count: int, max_count: int) -> list[str]:
        return [choose_item(rng, candidates) for _ in range(rng.integers(min_count, max_count + 1))]

    if table_type == 'invoice':
        quantities = sample_types(('count', 'count', 'percent', 'word'), 0, 2)
        amounts = sample_types(('money',), 1, 3)
        identifiers = sample_types(('code', 'count', 'date'), 0, 2)
        return [*identifiers, choose_item(rng, ('prose', 'label')), *quantities, *amounts]
    if table_type == 'statement':
        prefixes = (['date', 'prose'], ['date', 'code', 'label'], ['label'], ['prose'])
        return choose_item(rng, prefixes) + sample_types(('money',), 2, 5)
    if table_type == 'spreadsheet':
        candidates = ('label', 'word', 'date', 'code', 'money', 'count', 'grouped', 'decimal')
        return sample_types(candidates, 2, 9)
    if table_type == 'prose':
        return ['label', *sample_types(('prose', 'prose', 'label', 'word', 'flag'), 1, 3)]
    repeated_types = sample_types(_NUMERIC_COLUMN_TYPES, 1, 3) * 5
    return sample_types(('label', 'label', 'word'), 1, 2) + repeated_types[: rng.integers(1, 11)]


def _sample_header_cells(rng: np.random.Generator, column_count: int, row_count: int) -> list[Cell]:
    """Sample a header of ``row_count`` rows. A leaf heading spans all rows below its group."""
    max_word_count = int(rng.integers(1, 5))
    use_years = rng.random() < 0.1
    cells: list[Cell] = []

    def add_headings(row: int, column: int, stop_column: int) -> None:
        while column < stop_column:
            can_group = row < row_count - 1 and column > 0 and stop_column - column > 1
            # The first possible group is always created, so that every header row is used.
            if can_group and (rng.random() < 0.75 or not any(cell.row > row for cell in cells)):
                colspan = min(stop_column - column, int(rng.integers(2, 4)) * (row_count - 1 - row))
                cells.append(Cell(row, column, 1, colspan, None, sample_phrase(rng, 1, 3), True))
                add_headings(row + 1, column, column + colspan)
            else:
                colspan = 1
                text = str(2000 + column) if use_years else sample_phrase(rng, 1, max_word_count)
                if column == 0 and rng.random() < 0.2:
                    text = ''
                cells.append(Cell(row, column, row_count - row, colspan, None, text, True))
            column += colspan

    if row_count:
        add_headings(0, 0, column_count)
    return cells


def sample_table_content(
    rng: np.random.Generator, table_type: str, has_cell_borders: bool, max_row_count: int
) -> TableContent:
    """Sample the structure and text of a table.

    Args:
        rng: The random generator.
        table_type: One of ``TABLE_TYPES``.
        has_cell_borders: Whether every cell will be outlined. Empty rows and arbitrary spans are
            visible only then, so they are generated only then.
        max_row_count: The maximum number of body rows.

    Returns:
        The content.
    """
    column_types = _sample_column_types(rng, table_type)
    column_count = len(column_types)
    value_samplers = [make_value_sampler(rng, column_type) for column_type in column_types]
    max_header_row_count = 1 + (column_count > 2) + (column_count > 4)
    header_row_count = min(choose_item(rng, (0, 1, 1, 1, 1, 1, 2, 2, 2, 3)), max_header_row_count)
    if table_type in ('invoice', 'spreadsheet') and rng.random() < 0.8:
        header_row_count = 1
    if 'prose' in column_types:
        max_row_count = min(max_row_count, 9)
    body_row_count = 2 + int((max_row_count - 1) * rng.random() ** 1.7)
    row_count = header_row_count + body_row_count
    cells = _sample_header_cells(rng, column_count, header_row_count)
    bold_rows = set()
    occupied = np.zeros((row_count, column_count), bool)
    occupied[:header_row_count] = True

    def try_add_cell(row: int, column: int, rowspan: int, colspan: int, text: str) -> None:
        rowspan = min(rowspan, row_count - row)
        colspan = min(colspan, column_count - column)
        cell = Cell(row, column, rowspan, colspan, None, text)
        if not occupied[cell.slots].any():
            occupied[cell.slots] = True
            cells.append(cell)

    # Summary rows, from the bottom up.
    if table_type in ('invoice', 'statement') and body_row_count > 3 and rng.random() < 0.6:
        bold_rows.add(row_count - 1)
        for offset, text in enumerate(('Total', 'Tax', 'Subtotal')[: rng.integers(1, 4)]):
            row = row_count - 1 - offset
            column = choose_item(rng, (0, column_count - 2)) if offset == 0 else cells[-2].column
            try_add_cell(row, column, 1, column_count - 1 - column if has_cell_borders else 1, text)
            try_add_cell(row, column_count - 1, 1, 1, value_samplers[-1]())
            occupied[row] = True

    # Section headings that span all columns, or group labels that span several rows.
    layout = choose_item(rng, ('plain', 'plain', 'plain', 'sections', 'groups'))
    row = header_row_count
    while layout != 'plain' and table_type != 'invoice' and row < row_count - 2:
        group_size = int(rng.integers(2, 6))
        if layout == 'sections':
            try_add_cell(row, 0, 1, column_count, sample_phrase(rng, 1, 4))
            bold_rows.add(row)
            row += 1
        elif column_count > 2:
            try_add_cell(row, 0, group_size, 1, value_samplers[0]())
        row += group_size

    # Arbitrary spans, and an empty row.
    if has_cell_borders and rng.random() < 0.35:
        for _ in range(rng.integers(1, 5)):
            row = int(rng.integers(header_row_count + 1, row_count))
            column = int(rng.integers(column_count))
            rowspan, colspan = choose_item(rng, ((1, 2), (2, 1), (1, 3), (3, 1), (2, 2)))
            text = choose_item(rng, (value_samplers[column](),) * 4 + ('',))
            try_add_cell(row, column, rowspan, colspan, text)
    if has_cell_borders and body_row_count > 4 and rng.random() < 0.1:
        occupied[rng.integers(header_row_count + 1, row_count - 1)] = True

    # The remaining cells, some of which stay empty.
    empty_probabilities = rng.choice((0, 0.1, 0.6), column_count, p=(0.6, 0.25, 0.15))
    empty_probabilities *= rng.random() < 0.55
    empty_probabilities[:2] *= (0.3 * has_cell_borders, column_count > 2 and layout != 'groups')
    for row, column in np.argwhere(~occupied).tolist():
        if row == header_row_count or rng.random() >= empty_probabilities[column]:
            try_add_cell(row, column, 1, 1, value_samplers[column]())
    return TableContent(Table.from_cells(cells).remove_empty_bands(), column_types, bold_rows)
