"""Tests of all label formats: byte-order marks, line endings, limits and fuzzed files."""

import json
import os
import random
import re
from functools import partial
from pathlib import Path

import pytest
from PIL import Image
from support import make_table_pdf

from docmm.cli import main
from docmm.datasets.converters import read_labels
from docmm.errors import InputError, LimitExceededError
from docmm.io import text_files
from docmm.structures.labels import FieldsLabel

FUZZ_ITERATIONS = int(os.environ.get('DOCMM_FUZZ', 60))
TEXT = 'Café, 5'
BOX = [10, 10, 90, 30]
QUAD = '10,10,90,10,90,30,10,30'
WORD = {'bbox': BOX, 'text': TEXT}
HTML = f'<table><tr><th rowspan="1" colspan="2">{TEXT}</th></tr></table>'
VOC_BOX = '<bndbox><xmin>0</xmin><ymin>0</ymin><xmax>99</xmax><ymax>39</ymax></bndbox>'
PDF_BOX = '<bounding-box x1="131" y1="442" x2="153" y2="450"/>'
XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
REGION = XML + '<document><region page="1">{}</region></document>'
PDF_WORDS = [WORD | {'block_num': 0, 'line_num': 0, 'span_num': 0}]
CORNERS = dict(x1=5, y1=5, x2=50, y2=5, x3=50, y3=20, x4=5, y4=20)
CELL = f'<cell start-row="0" start-col="0" end-col="0">{PDF_BOX}<content>{TEXT}</content></cell>'

# Format name -> {path: content}. The LABELS argument is 'labels' if present, otherwise '.'.
LABEL_FILES = {
    'jsonl': {
        'labels': {
            'image': 'a.png',
            'cells': [WORD | {'row': 0, 'column': 0, 'colspan': 2, 'header': True}],
            'words': [WORD],
            'html': HTML,
        }
    },
    'pubtabnet': {
        'labels': {
            'filename': 'a.png',
            'html': {
                'structure': {'tokens': ['<tr>', '<td', ' colspan="2"', '>', '</td>', '</tr>']},
                'cells': [{'tokens': list(TEXT), 'bbox': BOX}],
            },
        }
    },
    'pubtables-1m': {
        'annotations/a.xml': f'{XML}<a><object><name>table row</name>{VOC_BOX}</object>\n'
        f'<object><name>table column</name>{VOC_BOX}</object></a>',
        'words/a_words.json': PDF_WORDS,
    },
    'icdar2013': {'./d-str.xml': REGION.format(CELL)},
    'icdar2013-pages': {'./d-reg.xml': REGION.format(PDF_BOX)},
    'coco': {
        'labels': {
            'categories': [{'id': 1, 'name': 'table'}],
            'images': [{'id': 7, 'file_name': 'a.png', 'width': 100, 'height': 40}],
            'annotations': [{'image_id': 7, 'category_id': 1, 'bbox': [2, 2, 30, 20]}],
        }
    },
    'formulas': {'labels': {'image': 'a.png', 'latex': r'\frac{a_1}{\sqrt[3]b} \text{é, 5}'}},
    'im2latex': {'labels': 'a.png 0', 'formulas.norm.lst': r'\frac { a } { b } , é'},
    'crohme': {
        './a.inkml': '<?xml version="1.0"?><ink><annotation type="truth">é,5</annotation>'
        '<trace>1 2, 30 4</trace></ink>'
    },
    'words': {
        'labels': {'image': 'a.png', 'words': [WORD, {'polygon': [*BOX, 10, 30], 'text': None}]}
    },
    'mmocr': {
        'labels': {'data_list': [{'img_path': 'a.png', 'instances': [WORD | {'ignore': False}]}]}
    },
    'icdar2015': {'gt/gt_a.txt': f'{QUAD},{TEXT}\n{QUAD},###'},
    'totaltext': {
        'gt/poly_gt_a.txt': "x: [[10 90 90]], y: [[10 10 30]], ornt: [u'h'], "
        f'transcriptions: [u{TEXT!r}]'
    },
    'funsd': {'annotations/a.json': {'form': [{'words': [{'box': BOX, 'text': TEXT}]}]}},
    'sroie': {'box/a.txt': f'{QUAD},{TEXT}'},
    'pubtables-1m-words': {'words/a_words.json': PDF_WORDS},
    'fields': {
        'labels': {
            'image': 'a.png',
            'fields': {'total': TEXT, 'items': [{'name': 'Tea'}]},
            'boxes': {'total': BOX},
            'questions': [{'question': 'Who?', 'answers': [TEXT], 'boxes': [BOX]}],
            'lines': [WORD],
        }
    },
    'donut': {'labels': {'file_name': 'a.png', 'ground_truth': {'gt_parses': [{'menu': TEXT}]}}},
    'sroie-fields': {'entities/a.txt': {'total': TEXT}, 'box/a.txt': f'{QUAD},{TEXT}'},
    'cord': {
        'json/a.json': {
            'valid_line': [
                {'category': 'menu.nm', 'group_id': 1, 'words': [{'quad': CORNERS, 'text': TEXT}]}
            ]
        }
    },
    'docvqa': {'labels': {'data': [{'question': 'Who?', 'answers': [TEXT], 'image': 'a.png'}]}},
}
# Format name -> the keys of its record in LABEL_FILES, once for each occurrence.
NATIVE_FORMAT_KEYS = {
    'jsonl': 'image cells bbox text row column colspan header words bbox text html',
    'words': 'image words bbox text polygon text partial caseless model_labelled',
    'formulas': 'image latex',
    'fields': 'image fields boxes questions question answers boxes lines bbox text',
}
JSON_LINES_FORMATS = (*NATIVE_FORMAT_KEYS, 'donut', 'pubtabnet')
parametrize_formats = pytest.mark.parametrize('format_name', LABEL_FILES)
FUZZ_VALUES = [
    'null',
    'true',
    '-1',
    '0',
    '1e999',
    'NaN',
    '1e9',
    '9' * 30,
    '9' * 5000,
    '""',
    '"x"',
    '[]',
]
FUZZ_VALUES += [
    '{}',
    '[[]]',
    '[null]',
    '{"a": 1}',
    '"\\ud83d"',
    '"\\u0000"',
    '\0',
    '<',
    '&',
    '[' * 3000,
]


@pytest.fixture(autouse=True)
def dataset_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new('L', (100, 40), 255).save('a.png')
    Path('d.pdf').write_bytes(make_table_pdf([['HHH']]))


def read_records(format_name, transform=str):
    """Return ``(sample, errors)`` for each record, after applying ``transform`` to each file."""
    for name, content in LABEL_FILES[format_name].items():
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(transform(text).encode())
    task, entries = read_labels(
        format_name, Path('labels' if 'labels' in LABEL_FILES[format_name] else '.'), Path()
    )
    return [entry.load_validated(task) for entry in entries]


@parametrize_formats
def test_conversion_ignores_bom_crlf_and_blank_lines(format_name):
    expected = read_records(format_name)
    ((sample, errors),) = expected
    assert not errors
    assert 'é' in str(sample.label) or format_name in ('coco', 'icdar2013-pages', 'sroie')
    assert (
        read_records(format_name, lambda text: '\ufeff' + f'{text}\n'.replace('\n', '\r\n'))
        == expected
    )
    if format_name != 'im2latex':  # Its formulas are indexed by line number.
        assert (
            read_records(
                format_name, lambda text: '\ufeff' + f'\n{text}\n'.replace('\n', '\r\n \n')
            )
            == expected
        )


@parametrize_formats
def test_fuzzed_labels_are_reported_without_crashing(format_name):
    rng = random.Random(format_name)

    def mutate_text(text):
        tokens = re.findall(r'"[^"]*"|[\w.]+|.', text, re.DOTALL)
        value_spans = [match.span() for match in re.finditer(r'\[[^][]*\]|\{[^{}]*\}|\d+', text)]
        if value_spans and rng.random() < 0.4:
            start, stop = rng.choice(value_spans)
            return text[:start] + rng.choice(FUZZ_VALUES) + text[stop:]
        weights = [5 if len(token) > 1 else 1 for token in tokens]
        (index,) = rng.choices(range(len(tokens)), weights)
        tokens[index] = rng.choice([*FUZZ_VALUES, '', '', *rng.sample(tokens, 3)])
        return ''.join(tokens)

    error_count = 0
    for _ in range(FUZZ_ITERATIONS):
        try:
            records = read_records(format_name, mutate_text)
        except InputError:
            error_count += 1
            continue
        assert all((sample is None) == bool(errors) for sample, errors in records)
        error_count += any(errors for _, errors in records)
    assert error_count > FUZZ_ITERATIONS / 10


def test_parse_json_enforces_depth_limit():
    assert text_files.parse_json(b'[' * 64 + b']' * 64, list)
    with pytest.raises(LimitExceededError, match='depth exceeds the limit of 64'):
        text_files.parse_json(b'[' * 65 + b']' * 65, list)


def test_oversized_line_and_label_file_are_rejected():
    padding = ' ' * text_files.MAX_RECORD_BYTES
    with pytest.raises(
        LimitExceededError, match='labels:1: the line exceeds the limit of 16,000,000 bytes'
    ):
        read_records('words', lambda text: text + padding)
    ((_, errors),) = read_records('funsd', lambda text: text + padding)
    assert 'exceeds the limit' in errors[0]


def test_coco_annotation_with_unknown_image_id_is_reported():
    records = read_records('coco', lambda text: text.replace('"image_id": 7', '"image_id": 8'))
    assert records[1] == (None, ['annotations: image_id: no image has the id 8'])


def test_malformed_icdar2013_document_does_not_affect_others(capsys):
    read_records('icdar2013')
    Path('c.pdf').write_bytes(Path('d.pdf').read_bytes())
    Path('c-str.xml').write_text('<document>')
    assert main(['data', 'convert', 'icdar2013', '.', '--out', 'store']) == 1
    output = capsys.readouterr()
    assert 'store: 1 records' in output.out
    assert 'c-str.xml: no element found' in output.err


def test_sroie_fields_converter_accepts_json_and_csv_suffixes(monkeypatch):
    expected = read_records('sroie-fields')
    Path('entities/a.txt').rename('entities/a.json')
    Path('box/a.txt').rename('box/a.csv')
    monkeypatch.chdir('entities')
    task, entries = read_labels('sroie-fields', Path(), Path('..'))
    assert [entry.load_validated(task) for entry in entries] == expected


def test_field_key_with_no_break_space_keeps_box():
    key = 'total\N{NO-BREAK SPACE}due'
    assert key in FieldsLabel.from_dict({'fields': {key: '5'}, 'boxes': {key: BOX}}).boxes


@parametrize_formats
def test_conversion_accepts_cr_line_ends(format_name):
    def duplicate_lines(text):
        is_line_format = format_name in (*JSON_LINES_FORMATS, 'im2latex') or text[0] in 'x1'
        return f'{text}\n' * (2 if is_line_format else 1)

    expected = read_records(format_name, duplicate_lines)
    assert not any(errors for _, errors in expected)
    actual = read_records(format_name, lambda text: duplicate_lines(text).replace('\n', '\r'))
    assert actual == expected


@pytest.mark.parametrize('format_name', JSON_LINES_FORMATS)
@pytest.mark.parametrize('indent', [None, 2])
def test_conversion_accepts_json_array(format_name, indent):
    actual = read_records(
        format_name, lambda text: json.dumps([json.loads(text)] * 2, indent=indent)
    )
    assert actual == read_records(format_name) * 2


@pytest.mark.parametrize('format_name', NATIVE_FORMAT_KEYS)
def test_misspelled_key_is_rejected_at_every_level(format_name):
    def rename_key(text, key, misspelling, occurrence):
        record = json.loads(text)
        if format_name == 'words':
            record |= {'partial': True, 'caseless': True, 'model_labelled': True}
        parts = json.dumps(record).split(f'"{key}":')
        prefix = f'"{key}":'.join(parts[: occurrence + 1])
        return f'{prefix}"{misspelling}":' + f'"{key}":'.join(parts[occurrence + 1 :])

    keys = NATIVE_FORMAT_KEYS[format_name].split()
    for index, key in enumerate(keys):
        transposed = key[0] + key[2] + key[1] + key[3:]
        for misspelling in (key.title(), key.upper(), f'{key} ', key + key[-1], transposed):
            transform = partial(
                rename_key, key=key, misspelling=misspelling, occurrence=keys[:index].count(key)
            )
            ((sample, errors),) = read_records(format_name, transform)
            assert sample is None
            assert any(error.endswith(f'did you mean {key}?') for error in errors), misspelling


@pytest.mark.parametrize('format_name', NATIVE_FORMAT_KEYS)
def test_unrelated_keys_are_ignored(format_name):
    names = 'id image_id images question_id question_ids page split source width height score label'
    extras = dict.fromkeys([*names.split(), 'latex2', 'next', 'spatial', 'xml', '', '_'], 1)

    def add_keys(text):
        record = json.loads(text) | extras
        for key in record.keys() & {'words', 'questions', 'lines'}:
            record[key] = [item | extras for item in record[key]]
        return json.dumps(record)

    assert read_records(format_name, add_keys) == read_records(format_name)


@pytest.mark.parametrize(
    ('extras', 'message'),
    [
        ({'model_labeled': True}, 'model_labeled: unknown key; did you mean model_labelled?'),
        ({'isPartial': True}, 'isPartial: unknown key; did you mean partial?'),
        ({'partial': False, 'Partial': True}, 'Partial: unknown key; did you mean partial?'),
        ({'partial': None, 'partail': True}, 'partail: unknown key; did you mean partial?'),
    ],
)
def test_misspelled_flag_is_rejected(extras, message):
    records = read_records('words', lambda text: json.dumps(json.loads(text) | extras))
    assert records == [(None, [f'labels:1: {message}'])]


def test_table_text_is_normalized():
    actual = read_records(
        'jsonl', lambda text: text.replace(f'"{TEXT}"', '" Cafe\u0301,\N{NO-BREAK SPACE}5"')
    )
    assert actual == read_records('jsonl')


@pytest.mark.parametrize(
    ('literal', 'is_valid'),
    [(r'x+\nu', False), (r'a \neq b', False), (r'a\n=b', True), (r'\\alpha+\nu', True)],
)
def test_unescaped_command_that_starts_with_n_is_rejected(literal, is_valid):
    content = f'{{"image": "a.png", "latex": "{literal}"}}'
    ((_, errors),) = read_records('formulas', lambda text: content)
    assert (not errors) if is_valid else r'write \\n' in errors[0]
