import json
from pathlib import Path

import pytest
from support import TEXTS, draw_grid, get_text_rows

from docmm.apis import TableInferencer
from docmm.cli import main
from docmm.errors import OptionError

CASES = Path(__file__).parents[1] / 'fixtures/cases'
EXPECTED_ROWS = json.loads((CASES / 'cell-text.json').read_text('utf-8'))


@pytest.fixture(scope='module')
def inferencer():
    return TableInferencer()


@pytest.mark.parametrize('name', EXPECTED_ROWS)
def test_cell_text_matches_the_visible_page(inferencer, name):
    (page,) = inferencer(CASES / name)['predictions'][0]['pages']
    assert [get_text_rows(table['cells']) for table in page['tables']] == [EXPECTED_ROWS[name]]
    assert page['warnings'] == []


def test_unsupported_script_lowers_the_score_and_warns(inferencer):
    labels = ['Город', 'Москва', 'Новосибирск', 'Количество', 'Цена']
    image, _ = draw_grid([[label, *row[1:]] for label, row in zip(labels, TEXTS, strict=True)])
    (page,) = inferencer.run(image)
    assert page.content[0].score < 0.7
    assert 'script that the reader does not support' in page.warnings[0]


def test_ocr_never_keeps_the_text_layer(tmp_path):
    path = CASES / 'garbled-ocr-layer.pdf'
    assert main(['table', str(path), '--out', str(tmp_path), '--ocr', 'never']) == 0
    assert 'l2O' in (tmp_path / 'garbled-ocr-layer.json').read_text('utf-8')


def test_ocr_always_requires_a_reader():
    with pytest.raises(OptionError, match='requires a reader'):
        TableInferencer(reader='none', ocr='always')
