import json
import re

import pytest

from docmm.exporters.comparison import is_reproduced
from docmm.exporters.words import to_hocr
from docmm.structures import Word


def serialize_result(shift=0, text='12.50', **fields):
    word = {'bbox': [1 + shift, 2, 30, 9], 'text': text, 'line': 0}
    page = {'index': 0, 'width': 100 + shift, 'words': [word], **fields}
    return json.dumps({'schema': 1, 'path': 'a.pdf', 'pages': [page]}).encode()


@pytest.mark.parametrize(
    ('options', 'expected'),
    [
        ({'shift': 1}, True),
        ({'shift': 9}, False),
        ({'shift': 1, 'rotation': 0}, False),
        ({'text': '12.60'}, False),
        ({'index': 1}, False),
    ],
)
def test_only_released_json_may_differ_by_resampling(options, expected):
    new_content = serialize_result(rotation=0)
    assert is_reproduced('.json', serialize_result(**options), new_content) == expected


@pytest.mark.parametrize(
    ('shift', 'text', 'expected'), [(1, '12.50', True), (9, '12.50', False), (0, '12.60', False)]
)
def test_released_hocr_may_differ_by_resampling(shift, text, expected):
    def serialize_word(shift, text, score):
        polygon = [shift, 0, 30, 0, 30, 9, shift, 9]
        word = Word(text=text, score=score, polygon=polygon)
        return to_hocr([(0, 100, 50, [[word]])])

    old_content = re.sub(rb'"docmm [^"]*', b'"docmm', serialize_word(shift, text, 0.8))
    assert is_reproduced('.hocr', old_content, serialize_word(0, '12.50', 0.9)) == expected


def test_csv_may_differ_only_in_escaped_signs():
    assert is_reproduced('.table1.csv', b"a,'-$5.00\r\n", b'a,-$5.00\r\n')
    assert not is_reproduced('.table1.csv', b"a,'-$6.00\r\n", b'a,-$5.00\r\n')
