import numpy as np
import pytest

from docmm.structures import Word
from docmm.structures.reading_order import group_words_into_lines


def make_text_block(prefix, left, top, row_count, column_count, pitch=45):
    return [
        [
            Word.from_box((x, y, x + 38, y + 16), f'{prefix}{row}.{column}')
            for column, x in enumerate(left + pitch * np.arange(column_count))
        ]
        for row, y in enumerate(top + 17 * np.arange(row_count))
    ]


def get_texts(lines):
    return [[word.text for word in line] for line in lines]


@pytest.mark.parametrize('seed', range(5))
@pytest.mark.parametrize('skew', [0, 3])
def test_reading_order_is_title_then_columns_then_table_rows(seed, skew):
    lines = (
        make_text_block('title', 150, 0, 1, 5)
        + make_text_block('a', 0, 50, 9, 6)
        + make_text_block('b', 290, 55, 8, 6)
    )
    lines += make_text_block('table', 0, 250, 6, 5, pitch=110)
    rng = np.random.default_rng(seed)
    slope = np.tan(np.radians(skew))
    words = []
    for word in (word for line in lines for word in line):
        x, y = word.bbox[:2]
        shift = np.array([-slope * y, slope * x]) + rng.uniform(-1, 1, 2)
        words.append(Word.from_box(np.add(word.bbox, np.tile(shift, 2)), word.text))
    shuffled_words = [words[index] for index in rng.permutation(len(words))]
    assert get_texts(group_words_into_lines(shuffled_words, skew)) == get_texts(lines)


def test_empty_word_list_gives_no_lines():
    assert group_words_into_lines([]) == []


def test_columns_with_aligned_paragraph_breaks_under_adjacent_title_stay_separate():
    lines = make_text_block('title', 150, 0, 1, 5)
    lines += make_text_block('a', 0, 17, 5, 6) + make_text_block('b', 0, 119, 5, 6)
    lines += make_text_block('c', 290, 17, 5, 6) + make_text_block('d', 290, 119, 5, 6)
    assert group_words_into_lines([word for line in lines for word in line]) == lines
