import csv
import io
import zipfile

import docx
import numpy as np
import openpyxl
import pytest
from support import get_layout, make_random_table

from docmm.errors import LimitExceededError
from docmm.exporters.tables import to_csv, to_docx, to_html, to_markdown, to_xlsx
from docmm.structures import Cell, Table
from docmm.structures.markup import parse_html_cells

UNSAFE_TEXTS = ['=SUM(A1)', '007', '<b>', 'a|b', 'x\x00\x1by', '-5.2', '@cmd', '#N/A', 'é,"q"']
EXPECTED_TEXTS = [text.replace('\x00\x1b', '␀␛') for text in UNSAFE_TEXTS]
TABLES = {
    'Table 1': Table([Cell(0, column, text=text) for column, text in enumerate(UNSAFE_TEXTS)])
}


def test_xlsx_docx_and_html_escape_text():
    (row,) = openpyxl.load_workbook(io.BytesIO(to_xlsx(TABLES))).active.rows
    assert [(cell.value, cell.data_type) for cell in row] == [
        (text, 's') for text in EXPECTED_TEXTS
    ]
    assert [
        cell.text for cell in docx.Document(io.BytesIO(to_docx(TABLES))).tables[0].rows[0].cells
    ] == EXPECTED_TEXTS
    assert [cell.text for cell in parse_html_cells(to_html(TABLES).decode())] == EXPECTED_TEXTS


def test_csv_and_markdown_escape_text():
    (row,) = csv.reader(io.StringIO(to_csv(TABLES['Table 1']).decode('utf-8-sig')))
    assert row == [f"'{text}" if text[0] in '=@' else text for text in EXPECTED_TEXTS]
    assert r'| =SUM(A1) | 007 | \<b\> | a\|b | x␀␛y |' in to_markdown(TABLES).decode()


def round_trip_csv(text):
    content = to_csv(Table([Cell(0, 0, text=text)])).decode('utf-8-sig')
    ((value,),) = csv.reader(io.StringIO(content))
    return value


@pytest.mark.parametrize(
    'text',
    [
        *('-1.2e-3', '+6E23', '-$5.00', '-€ 1.234,50', '-5,00 €', '-R$5,00', '-USD 5', '-1 234'),
        *("-1'234.5", '- 12', '-.5', '-3.2 %', '-40°C', '-5 kg', '-0.35***', '-0.35 (0.12)'),
        *('+44 20 7946', '+1 (555) 010-0199', '-', '--', '+', '+/-', '+/- 3', ' -7 ', '-1.5 ± 0.2'),
    ],
)
def test_csv_keeps_ordinary_signed_value(text):
    assert round_trip_csv(text) == text


@pytest.mark.parametrize(
    'text',
    [
        *('=1', '-2+3', '+1-800-555', '-1/2', '-A1', '-$A$1', '-R$5', '-USD5', '+SUM(1)', '-1*2'),
        *(
            '@1',
            "-1+cmd|'/c calc'!A0",
            '\t=1',
            '-1\n=2',
            '-1&A1',
            '-1e3+A1',
            '-5 SUM(A1)',
            '- item',
        ),
    ],
)
def test_csv_escapes_formula(text):
    assert round_trip_csv(text) == f"'{text}"


def test_xlsx_limit_applies_to_unescaped_text():
    text = '_x0041_' * 4681  # 32,767 characters
    content = to_xlsx({'T': Table([Cell(0, 0, text=text)])})
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert f'>{"_x005F_x0041_" * 4681}<' in archive.read('xl/worksheets/sheet1.xml').decode()
    for long_text in (f'{text}a', '\U0001d465' * 16384):
        with pytest.raises(LimitExceededError, match='32,768 characters'):
            to_xlsx({'T': Table([Cell(0, 0, text=long_text)])})


def test_span_leaves_empty_slots_in_csv_and_markdown():
    table = Table(
        [Cell(0, 0, 1, 2, text='a', header=True), Cell(1, 0, text='b'), Cell(1, 1, text='c')]
    )
    assert to_csv(table).decode('utf-8-sig') == 'a,\r\nb,c\r\n'
    assert to_markdown({'T': table}).decode() == '## T\n\n| a |  |\n| --- | --- |\n| b | c |\n'


@pytest.mark.parametrize('seed', range(4))
def test_xlsx_and_docx_merge_spanning_cells(seed):
    table = make_random_table(np.random.default_rng(seed), 7, 6)
    sheet = openpyxl.load_workbook(io.BytesIO(to_xlsx({'T': table}))).active
    merged = {
        (r.min_row - 1, r.min_col - 1, r.size['rows'], r.size['columns'])
        for r in sheet.merged_cells
    }
    assert merged == {span for span in get_layout(table) if span[2] * span[3] > 1} != set()
    rows = docx.Document(io.BytesIO(to_docx({'T': table}))).tables[0].rows
    assert [[cell.text for cell in row.cells] for row in rows] == [
        [table.cells[i].text for i in row] for row in table.to_grid()
    ]


def test_empty_result_exports_valid_files():
    assert openpyxl.load_workbook(io.BytesIO(to_xlsx({}))).sheetnames == ['No tables']
    assert docx.Document(io.BytesIO(to_docx({}))).tables == []
