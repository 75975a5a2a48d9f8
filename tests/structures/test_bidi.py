import pytest

from docmm.structures import Word
from docmm.structures.bidi import to_logical_order
from docmm.structures.cell_text import join_words


@pytest.mark.parametrize(
    ('items', 'separator', 'expected_order'),
    [
        (['one', '2', 'three'], ' ', [0, 1, 2]),
        (['גג', 'USB', '3', 'בב', 'אא'], ' ', [4, 3, 1, 2, 0]),
        (['20', '10', 'אא'], ' ', [2, 1, 0]),
        (['the', 'word', 'בב', 'אא', 'means'], ' ', [0, 1, 3, 2, 4]),
        (['1', '.', '5', '%', '-', 'ב'], '', [5, 4, 0, 1, 2, 3]),
    ],
)
def test_logical_order(items, separator, expected_order):
    expected = separator.join(items[index] for index in expected_order)
    assert to_logical_order(items, separator) == expected


def test_vertical_columns_run_from_right_to_left():
    words = [
        Word((x, 0, x + 10, 0, x + 10, 20, x, 20), text, source='pdf', is_vertical=True)
        for x, text in ((0, '金額'), (14, '合計'))
    ]
    assert join_words(words) == '合計 金額'
