import json

import numpy as np
import pytest
from PIL import Image
from support import encode_image, get_layout, make_table_pdf

from docmm.cli import main
from docmm.datasets.store import Store
from docmm.io.pages import read_image
from docmm.structures.labels import TableLabel

CELLS = [
    {
        'row': 0,
        'column': 0,
        'colspan': 2,
        'bbox': [5, 5, 90, 15],
        'text': 'Café, 5',
        'header': True,
    },
    {'row': 1, 'column': 1, 'bbox': [60, 25, 90, 35], 'text': '7'},
]
LAYOUT = [(0, 0, 1, 2), (1, 0, 1, 1), (1, 1, 1, 1)]


@pytest.fixture
def directory(tmp_path):
    Image.new('RGB', (100, 40), 'white').save(tmp_path / 'à b.png')
    return tmp_path


def convert_labels(format_name, labels, store_path, *options, expected_status=0):
    arguments = ['data', 'convert', format_name, labels, '--out', store_path, *options]
    assert main(list(map(str, arguments))) == expected_status
    return Store(store_path)


def get_label(sample):
    return TableLabel.from_dict(sample.label)


def make_line(**fields):
    return json.dumps({'image': 'à b.png', 'cells': CELLS} | fields, ensure_ascii=False)


@pytest.mark.parametrize(('prefix', 'separator'), [('', '\n'), ('\ufeff', '\r\n'), ('\n', '\n \n')])
def test_jsonl_converter_ignores_bom_crlf_and_blank_lines(directory, prefix, separator):
    (directory / 'l.jsonl').write_bytes((prefix + make_line() + separator + make_line()).encode())
    tables = [
        get_label(sample).table
        for sample in convert_labels('jsonl', directory / 'l.jsonl', directory / 's')
    ]
    assert [get_layout(table) for table in tables] == [LAYOUT] * 2
    assert (tables[0].cells[0].text, tables[0].header_row_count) == ('Café, 5', 1)


@pytest.mark.parametrize(
    ('invalid_line', 'message'),
    [
        ('{"image": ', 'not valid JSON'),
        ('[' * 100000, 'depth exceeds the limit of 64'),
        ('{"cells": []}', 'image: missing'),
        (make_line(image='missing.png'), 'missing.png: No such file'),
        (make_line(image='l.jsonl'), 'not a readable'),
        (make_line(cells=[{'row': 0, 'col': 0}]), 'cells[0].col: unknown field'),
        (make_line(cells=[{'row': '0', 'column': 0}]), 'cells[0].row: expected an integer'),
        (make_line(cells=[CELLS[1]]), 'zero-based'),
        (make_line(cells=[CELLS[0], CELLS[0]]), 'cells[1] overlaps cells[0]'),
        (
            make_line(cells=[CELLS[0], dict(CELLS[1], bbox=[60, 25, 30, 10])]),
            'cells[1].bbox: [60, 25, 30, 10] has x2 < x1',
        ),
        (make_line(cells=[dict(CELLS[0], bbox=[500, 5, 600, 9])]), 'outside the 100x40 image'),
        (make_line(cells=[dict(CELLS[0], bbox=[0.1, 0.1, 0.9, 0.4])]), 'normalized coordinates'),
        (make_line(cells=[dict(CELLS[0], bbox=[0, 0, float('nan'), 9])]), 'four numbers'),
        (make_line(cells=[CELLS[0], dict(CELLS[1], bbox=None)]), 'cells[1].bbox: missing'),
        (
            make_line(cells=[dict(CELLS[0], row=1), dict(CELLS[1], row=0)]),
            'cells[0].row: its box is above',
        ),
        (make_line(cells=[{'row': 0, 'column': 0}]), 'none has a bbox'),
        (
            make_line(cells=[dict(CELLS[0], header=False), dict(CELLS[1], header=True)]),
            'cells[1].header',
        ),
        (make_line(html='<tr><td>x</td></tr>'), 'html: there is no <table>'),
        (make_line().replace('Café', r'\ud83d'), 'surrogates not allowed'),
        (make_line(words=[{'bbox': [0, 0, 9, 9]}]), 'words[0].text'),
    ],
    ids=lambda value: value[-24:],
)
def test_invalid_record_is_reported_and_valid_record_is_kept(
    directory, capsys, invalid_line, message
):
    (directory / 'l.jsonl').write_text(f'{make_line()}\n{invalid_line}\n', 'utf-8')
    assert (
        len(convert_labels('jsonl', directory / 'l.jsonl', directory / 's', expected_status=1)) == 1
    )
    convert_errors = capsys.readouterr().err
    assert main(['data', 'check', str(directory / 'l.jsonl')]) == 1
    for errors in (convert_errors, capsys.readouterr().err):
        assert any(row.startswith('l.jsonl:2: ') and message in row for row in errors.splitlines())


def test_jsonl_converter_accepts_data_frame_floats_and_nulls(directory):
    cells = [
        {'rowspan': None, 'header': None} | cell | {'row': 1.0 * cell['row']} for cell in CELLS
    ]
    (directory / 'l.jsonl').write_text(make_line(cells=cells), 'utf-8')
    (sample,) = convert_labels('jsonl', directory / 'l.jsonl', directory / 's')
    assert get_layout(get_label(sample).table) == LAYOUT


def test_validation_split_matches_fraction_and_has_disjoint_images(directory):
    for index in range(20):
        Image.new('L', (100, 40)).save(directory / f'{index}.png')
    (directory / 'l.jsonl').write_text(
        '\n'.join(make_line(image=f'{index // 2}.png') for index in range(40)), 'utf-8'
    )
    train = convert_labels(
        'jsonl',
        directory / 'l.jsonl',
        directory / 't',
        '--val-out',
        directory / 'v',
        '--val-fraction',
        0.2,
    )
    val = Store(directory / 'v')
    assert (len(train), len(val)) == (32, 8)
    assert not {sample.name for sample in train} & {sample.name for sample in val}


def test_pubtabnet_converter_selects_split_and_keeps_inline_tags(directory):
    tokens = ['<thead>', '<tr>', '<td', ' colspan="2"', '>', '</td>', '</tr>', '</thead>']
    tokens += ['<tbody>', '<tr>']
    tokens += ['<td>', '</td>', '<td>', '</td>', '</tr>', '</tbody>']
    cells = [{'tokens': ['<b>', '<', 'a', '</b>'], 'bbox': [5, 5, 90, 15]}, {'tokens': []}]
    cells.append({'tokens': ['7'], 'bbox': [60, 25, 90, 35]})
    record = {'filename': '../à b.png', 'html': {'structure': {'tokens': tokens}, 'cells': cells}}
    (directory / 'val').mkdir()
    (directory / 'l.jsonl').write_text(
        '\n'.join(json.dumps(record | {'split': split}) for split in ('train', 'val'))
    )
    (sample,) = convert_labels(
        'pubtabnet', directory / 'l.jsonl', directory / 's', '--images', directory / 'val'
    )
    label = get_label(sample)
    assert get_layout(label.table) == LAYOUT
    assert label.table.cells[0].text == '<a'
    assert label.table.header_row_count == 1
    assert '<b>&lt;a</b>' in label.html


def test_pubtables_converter_builds_grid_and_assigns_words(tmp_path):
    objects = [
        ('table row', 0, 20, 100, 40),
        ('table row', 0, 0, 100, 20),
        ('table column', 0, 0, 50, 40),
        ('table column', 50, 0, 100, 40),
        ('table spanning cell', 0, 0, 100, 20),
        ('table column header', 0, 0, 100, 20),
    ]
    xml = ''.join(
        f'<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>'
        f'<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>'
        for name, x1, y1, x2, y2 in objects
    )
    words = [
        ('b', [60, 5, 90, 15], 1),
        ('a', [5, 5, 30, 15], 0),
        ('7', [60, 25, 90, 35], 2),
        ('note', [5, 45, 30, 55], 3),
    ]
    files = {
        'annotations/t.xml': f'<annotation>{xml}</annotation>'.encode(),
        'images/t.jpg': encode_image(Image.new('L', (100, 60)), 'JPEG'),
        'words/t_words.json': json.dumps(
            [
                {'text': text, 'bbox': bbox, 'block_num': 0, 'line_num': 0, 'span_num': span_number}
                for text, bbox, span_number in words
            ]
        ).encode(),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(content)
    table = get_label(convert_labels('pubtables-1m', tmp_path, tmp_path / 's')[0]).table
    assert (get_layout(table), table.header_row_count) == (LAYOUT, 1)
    assert [(cell.text, cell.bbox) for cell in table.cells] == [
        ('a b', (5, 5, 90, 15)),
        ('', None),
        ('7', (60, 25, 90, 35)),
    ]


def test_icdar2013_converters_map_boxes_to_pixels(tmp_path):
    (tmp_path / 'd.pdf').write_bytes(make_table_pdf([['HHH', 'HHH']], pages=2))
    format_box = '<bounding-box x1="{}" y1="442" x2="{}" y2="450"/>'.format
    cells = ''.join(
        f'<cell start-row="-1" start-col="{column}">'
        f'{format_box(131 + 90 * column, 153 + 90 * column)}<content>HHH</content></cell>'
        for column in range(2)
    )
    for suffix, content in (('str', cells), ('reg', format_box(131, 243))):
        (tmp_path / f'd-{suffix}.xml').write_text(
            f'<document><table><region page="2">{content}</region></table></document>'
        )
    (sample,) = convert_labels('icdar2013', tmp_path, tmp_path / 's')
    assert get_layout(get_label(sample).table) == [(0, 0, 1, 1), (0, 1, 1, 1)]
    x1, y1, x2, y2 = map(int, get_label(sample).table.cells[1].bbox)
    assert read_image(sample.image)[y1:y2, x1:x2].mean() < 200
    pages = convert_labels('icdar2013-pages', tmp_path, tmp_path / 'p')
    assert [page.label['tables'] for page in pages] == [
        [],
        [{'bbox': [262, 684, 486, 700], 'rotated': False}],
    ]


def test_coco_converter_keeps_only_table_categories(directory):
    data = {
        'categories': [
            {'id': 1, 'name': 'Figure'},
            {'id': 2, 'name': 'Table'},
            {'id': 3, 'name': 'table_rotated'},
        ],
        'images': [{'id': 7, 'file_name': 'à b.png', 'width': 100, 'height': 40}],
        'annotations': [
            {'image_id': 7, 'category_id': category_id, 'bbox': [category_id, 2, 30, 20]}
            for category_id in (1, 2, 3)
        ],
    }
    (directory / 'c.json').write_text(json.dumps(data))
    (page,) = convert_labels('coco', directory / 'c.json', directory / 's')
    assert page.label['tables'] == [
        {'bbox': [2, 2, 32, 22], 'rotated': False},
        {'bbox': [3, 2, 33, 22], 'rotated': True},
    ]


def test_real_icdar2013_cell_boxes_cover_text(unpacked, tmp_path):
    store = convert_labels('icdar2013', unpacked('icdar2013-tables', 'dev'), tmp_path / 's')
    assert len(store) == 20
    for sample in store:
        image = read_image(sample.image)
        boxes = [
            np.rint(cell.bbox).astype(int) for cell in get_label(sample).table.cells if cell.bbox
        ]
        assert np.mean([np.ptp(image[y1:y2, x1:x2]) > 60 for x1, y1, x2, y2 in boxes]) > 0.95
