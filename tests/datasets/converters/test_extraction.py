import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from docmm.cli import main
from docmm.datasets.store import Store
from docmm.structures.labels import FieldsLabel, Question


@pytest.fixture(autouse=True)
def dataset_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ('.', 'img', 'image', 'box', 'entities', 'json'):
        Path(name).mkdir(exist_ok=True)
    for name in ('.', 'img', 'image'):
        Image.new('L', (200, 100), 255).save(f'{name}/a.png')


def convert_labels(format_name, source, expected_status=0):
    assert main(['data', 'convert', format_name, source, '--out', 'store']) == expected_status
    assert main(['data', 'check', 'store']) == 0
    assert main(['data', 'browse', 'store', '--out', 'visualizations']) == 0
    return [FieldsLabel.from_dict(sample.label) for sample in Store('store')]


def write_jsonl(name, *records):
    Path(name).write_text('\r\n\r\n'.join(map(json.dumps, records)), 'utf-8-sig')


def test_fields_converter_keeps_valid_records_and_reports_invalid_ones(capsys):
    valid_record = {
        'fields': {'total': 12, 'date': None},
        'boxes': {'total': [1, 2, 30, 12], 'date': None},
    }
    records = [
        valid_record | {'questions': [{'question': 'Who?', 'answers': 'Zoë'}]},
        {'fields': {}},
        {'fields': {'total': 9.5}},
        {'fields': {'total': '1'}, 'boxes': {'totl': [1, 2, 30, 12]}},
        {'fields': {'total': '1'}, 'boxes': {'total': [[30, 2, 10, 12]]}},
        {'total': '1'},
        {'fields': {}, 'bboxes': {}},
    ]
    write_jsonl('labels.jsonl', *({'image': 'a.png'} | record for record in records))
    assert convert_labels('fields', 'labels.jsonl', 1) == [
        FieldsLabel(
            {'total': '12'}, {'total': [(1, 2, 30, 12)]}, [Question('Who?', ['Zoë'], [])], []
        ),
        FieldsLabel({}, {}, [], []),
    ]
    errors = capsys.readouterr().err
    for message in (
        ':5: fields.total: 9.5',
        ':7: boxes.totl',
        ':9: boxes.total',
        ':11: fields: missing',
        ':13: bboxes: unknown',
    ):
        assert message in errors


def test_donut_converter_reads_parses_and_questions():
    parses = [{'question': 'q', 'answer': answer} for answer in 'ab']
    annotations = [{'gt_parse': {'menu': [{'nm': 'tea'}]}}, {'gt_parses': parses}]
    records = [{'file_name': 'a.png', 'ground_truth': json.dumps(gt)} for gt in annotations]
    write_jsonl('metadata.jsonl', *records)
    first, second = convert_labels('donut', '.')
    assert first.fields == {'menu': [{'nm': 'tea'}]}
    assert second.fields is None
    assert second.questions == [Question('q', ['a', 'b'], [])]


def test_sroie_converter_locates_fields_in_text_lines():
    texts = ['NO 1, LONG RDAD,', 'IPOH', '19.00', '9.00', 'TOTAL 9.00', 'CASH 9.00']
    lines = [
        f'0,{y},100,{y},100,{y + 9},0,{y + 9},{text}'
        for y, text in zip(range(0, 60, 10), texts, strict=True)
    ]
    Path('box/a.txt').write_text('\r\n'.join(lines))
    fields = {'address': 'NO 1, LONG ROAD, IPOH', 'total': '9.00', 'date': '1/2/03', 'company': ''}
    Path('entities/a.txt').write_text(json.dumps(fields))
    (label,) = convert_labels('sroie-fields', '.')
    assert label.boxes == {
        'address': [(0, 0, 100, 9), (0, 10, 100, 19)],
        'total': [(60, 40, 100, 49)],
    }
    assert set(label.fields) == {'address', 'total', 'date'}
    assert label.caseless


def test_cord_converter_merges_groups_and_drops_key_words():
    quad = dict(x1=5, y1=5, x2=50, y2=5, x3=50, y3=20, x4=5, y4=20)
    lines = [('menu.nm', 1, 'Iced tea'), ('menu.price', 1, '3'), ('menu.nm', 2, 'Bun')]
    lines += [('total.total_price', 3, 'TOTAL 7')]
    valid_lines = [
        dict(
            category=category,
            group_id=group_id,
            words=[dict(quad=quad, text=word, is_key=word == 'TOTAL') for word in text.split()],
        )
        for category, group_id, text in lines
    ]
    Path('json/a.json').write_text(json.dumps({'valid_line': valid_lines}))
    assert convert_labels('cord', '.')[0].fields == {
        'menu': [{'nm': 'Iced tea', 'price': '3'}, {'nm': 'Bun'}],
        'total': {'total_price': '7'},
    }


def test_docvqa_converter_groups_questions_by_image():
    data = [{'question': text, 'answers': ['x', 'y'], 'image': 'img/a.png'} for text in 'pq']
    Path('val.json').write_text(json.dumps({'data': data}))
    (label,) = convert_labels('docvqa', 'val.json')
    assert label.questions == [Question(text, ['x', 'y'], []) for text in 'pq']


def test_synthetic_field_boxes_match_text_lines():
    options = ['--count', '25', '--no-system-fonts', '--out', 's']
    assert main(['data', 'synth', 'receipts', *options]) == 0
    labels = [FieldsLabel.from_dict(sample.label) for sample in Store('s')]
    for label in labels:
        for key, text in label.fields.items():
            centers = np.reshape(label.boxes[key], (-1, 2, 2)).mean(1)
            line_texts = [
                line.text
                for line in label.lines
                if ((line.bbox[:2] < centers) & (centers < line.bbox[2:])).all(1).any()
            ]
            assert text in ' '.join(line_texts)
    assert {len(label.fields) for label in labels} >= {3, 4}
    assert {bool(question.answers) for label in labels for question in label.questions} == {
        True,
        False,
    }


def test_cord_converter_lists_repeated_categories_and_nests_subgroups():
    quad = dict(x1=5, y1=5, x2=50, y2=5, x3=50, y3=20, x4=5, y4=20)
    lines = [
        ('menu.nm', 1, 0, 'Set A'),
        ('menu.sub.nm', 1, 0, 'Rice'),
        ('menu.sub.nm', 1, 1, 'Iced tea'),
        ('menu.sub.cnt', 1, 1, '2'),
        ('menu.nm', 2, 0, 'Bun'),
        ('menu.sub.nm', 2, 0, 'Jam'),
        ('sub_total.tax_price', 3, 0, 'TAX'),
        ('sub_total.tax_price', 3, 0, 'TAX Rp 1'),
        ('sub_total.tax_price', 3, 0, 'Rp 1'),
    ]
    valid_lines = [
        dict(
            category=category,
            group_id=group_id,
            sub_group_id=sub_group_id,
            words=[dict(quad=quad, text=word, is_key=word == 'TAX') for word in text.split()],
        )
        for category, group_id, sub_group_id, text in lines
    ]
    Path('json/a.json').write_text(json.dumps({'valid_line': valid_lines}))
    assert convert_labels('cord', '.')[0].fields == {
        'menu': [
            {'nm': 'Set A', 'sub': [{'nm': 'Rice'}, {'nm': 'Iced tea', 'cnt': '2'}]},
            {'nm': 'Bun', 'sub': {'nm': 'Jam'}},
        ],
        'sub_total': {'tax_price': ['Rp 1', 'Rp 1']},
    }


@pytest.mark.parametrize('answers', [{}, {'answers': None}, {'answers': []}, {'answers': ['']}])
def test_docvqa_question_without_answers_is_unlabeled(answers):
    unlabeled = {'question': 'p', 'image': 'a.png'} | answers
    labeled = {'question': 'q', 'image': 'img/a.png', 'answers': ['x']}
    data = [unlabeled, labeled, unlabeled | {'image': 'img/a.png'}]
    Path('test.json').write_text(json.dumps({'data': data}))
    assert convert_labels('docvqa', 'test.json') == [
        FieldsLabel(None, {}, [], [], unlabeled_questions=('p',)),
        FieldsLabel(None, {}, [Question('q', ['x'], [])], [], unlabeled_questions=('p',)),
    ]


def test_donut_question_without_answer_is_unlabeled():
    parses = [{'question': 'p'}, {'question': 'q', 'answer': None}]
    write_jsonl('metadata.jsonl', {'file_name': 'a.png', 'ground_truth': {'gt_parses': parses}})
    expected = FieldsLabel(None, {}, [], [], unlabeled_questions=('p', 'q'))
    assert convert_labels('donut', '.') == [expected]
