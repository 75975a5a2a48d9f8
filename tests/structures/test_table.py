import numpy as np
import pytest
from support import get_layout, make_random_table

from docmm.errors import LabelError, LimitExceededError
from docmm.structures import Cell, Table, Word
from docmm.structures.cell_text import fill_text
from docmm.structures.markup import parse_html_cells


@pytest.mark.parametrize('seed', range(20))
def test_table_round_trips_through_html_and_dict(seed):
    rng = np.random.default_rng(seed)
    table = make_random_table(rng, *rng.integers(1, 8, 2))
    table_without_boxes = table.replace_boxes([None] * len(table.cells))
    assert Table(parse_html_cells(table.to_html())) == table_without_boxes
    assert Table.from_dict(table.to_dict()) == table


def test_to_html_escapes_text():
    table = Table([Cell(0, 0, text='<b>&amp;')])
    assert parse_html_cells(table.to_html())[0].text == '<b>&amp;'


def test_from_cells_fills_uncovered_slots():
    table = Table.from_cells([Cell(1, 1), Cell(0, 0, 2)])
    assert get_layout(table) == [(0, 0, 2, 1), (0, 1, 1, 1), (1, 1, 1, 1)]


def test_from_cells_rejects_overlapping_cells():
    with pytest.raises(LabelError, match=r'cells\[1\] overlaps cells\[0\]'):
        Table.from_cells([Cell(0, 0, 2, 2), Cell(1, 1)])


def test_oversized_grid_raises_limit_error():
    with pytest.raises(LimitExceededError, match='grid slots'):
        Table.from_cells([Cell(10**9, 10**9)])
    with pytest.raises(LimitExceededError, match='grid slots'):
        parse_html_cells('<table><tr><td colspan="999999999999"></td></tr></table>')


def test_remove_empty_bands_drops_redundant_rows_and_columns():
    table = Table([Cell(0, 0, 2, 2), Cell(0, 2, 2, 1), Cell(2, 0, 1, 3)])
    assert get_layout(table.remove_empty_bands()) == [(0, 0, 1, 1), (0, 1, 1, 1), (1, 0, 1, 2)]


def test_fill_text_joins_words_in_reading_order():
    table = Table([Cell(0, 0, bbox=(0, 0, 100, 40))])
    boxes = {'c': (0, 20, 10, 32), 'b': (30, 1, 50, 13), '2': (51, 0, 55, 6), 'a': (0, 2, 20, 14)}
    words = [Word.from_box(box, text) for text, box in boxes.items()]
    assert fill_text(table, words).cells[0].text == 'a b 2 c'


@pytest.mark.parametrize('seed', range(10))
def test_fill_text_assigns_each_word_exactly_once(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-50, 400, (300, 2))
    words = [
        Word.from_box((*corner, *(corner + rng.uniform(0, 60, 2))), str(index))
        for index, corner in enumerate(corners)
    ]
    table = fill_text(make_random_table(rng, 5, 4, 0), words)
    indices = [int(text) for cell in table.cells for text in cell.text.split()]
    assert sorted(indices) == list(range(300))
