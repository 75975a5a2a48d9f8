import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import make_sans_renderer

from docmm.cli import main
from docmm.datasets.store import Store
from docmm.structures.labels import WordsLabel

BOX = (10.0, 10.0, 90.0, 30.0)
QUAD = '10,10,90,10,90,30,10,30'
POLYGON = [10, 10, 90, 10, 90, 30, 10, 30]
TOTAL_TEXT = "x: [[ 10 90\n  90  10]], y: [[10 10 30 30]], ornt: [u'h'], transcriptions: [u{!r}]\n"


@pytest.fixture(autouse=True)
def dataset_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('images').mkdir()
    image = Image.new('RGB', (200, 60), 'white')
    make_sans_renderer(20).draw(ImageDraw.Draw(image), ['Total due: 4,50'], (12, 10))
    image.save('images/a.png')


def convert_label(format_name, label_path, text, labels='.', expected_status=0):
    """Write a label file with a byte-order mark and CRLF, and return its first converted label."""
    Path(label_path).parent.mkdir(exist_ok=True)
    Path(label_path).write_text(text, 'utf-8-sig', newline='\r\n')
    options = ['--images', 'images', '--out', 'store']
    assert main(['data', 'convert', format_name, labels, *options]) == expected_status
    return WordsLabel.from_dict(Store('store')[0].label)


@pytest.mark.parametrize(
    ('format_name', 'label_path', 'text'),
    [
        ('icdar2015', 'gt/gt_a.txt', f"{QUAD},é,'s\n\n{QUAD},###\n"),
        (
            'totaltext',
            'gt/poly_gt_a.txt',
            TOTAL_TEXT.format("é,'s") + '\n' + TOTAL_TEXT.format('#'),
        ),
        (
            'funsd',
            'annotations/a.json',
            {'form': [{'words': [{'box': BOX, 'text': text}]} for text in ("é,'s", ' ')]},
        ),
        (
            'mmocr',
            'labels.json',
            {
                'data_list': [
                    {
                        'img_path': 'a.png',
                        'instances': [
                            {'polygon': POLYGON, 'text': "é,'s", 'ignore': False},
                            {'polygon': POLYGON, 'text': '###', 'ignore': True},
                        ],
                    }
                ]
            },
        ),
        (
            'words',
            'labels.jsonl',
            {
                'image': 'a.png',
                'words': [
                    {'polygon': np.reshape(POLYGON, (4, 2)).tolist(), 'text': "e\u0301,'s"},
                    {'bbox': BOX, 'text': None},
                ],
            },
        ),
    ],
)
def test_converter_reads_word_and_ignored_region(format_name, label_path, text):
    text = text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)
    label = convert_label(format_name, label_path, text, '.' if '/' in label_path else label_path)
    assert [(word.bbox, word.text) for word in label.words] == [(BOX, "é,'s"), (BOX, '')]


def test_sroie_converter_splits_lines_at_gaps_and_ignores_ambiguous_lines():
    line = '8,8,190,8,190,36,8,36,'
    label = convert_label('sroie', 'box/a.txt', f'{line}TOTAL DUE: 4,50\n{line}TO TALDUE:4,50\n')
    assert label.caseless
    assert [word.text for word in label.words] == ['TOTAL', 'DUE:', '4,50', '']
    assert label.words[1].bbox[0] == pytest.approx(
        12 + make_sans_renderer(20).measure_width('Total '), abs=3
    )


def test_pubtables_converter_ignores_word_truncated_by_border():
    words = [{'bbox': BOX, 'text': 'ﬁve'}, {'bbox': (-9, 40, 20, 55), 'text': 'cut'}]
    words.append({'bbox': (210, 0, 240, 10), 'text': 'outside'})
    label = convert_label('pubtables-1m-words', 'words/a_words.json', json.dumps(words))
    assert [word.text for word in label.words] == ['five', '']


def test_invalid_words_are_reported_with_line_and_field(capsys):
    invalid_words = [
        {'polygon': [1, 2, 3, 4], 'text': 'a'},
        {'bbox': BOX},
        {'bbox': [500, 0, 600, 9], 'text': 'a'},
    ]
    records = [{'words': []}, {'words': invalid_words}, {'words': [], 'partial': 'no'}]
    text = '\n'.join(json.dumps({'image': 'a.png'} | record) for record in records)
    assert convert_label('words', 'l.jsonl', text, 'l.jsonl', expected_status=1).words == []
    stderr = capsys.readouterr().err
    for field in ('2: words[0].polygon', '2: words[1].text', '2: words[2].bbox', '3: partial'):
        assert f'l.jsonl:{field}' in stderr


@pytest.mark.parametrize('generator', ['word-pages', 'scenes'])
def test_generator_is_deterministic_and_uses_word_list(generator):
    Path('words.txt').write_text('tiếng\nviệt\n', 'utf-8')
    for store_name in 'ab':
        options = ['--count', '3', '--no-system-fonts', '--words', 'words.txt', '--out', store_name]
        assert main(['data', 'synth', generator, *options]) == 0
    assert list(Store('a')) == list(Store('b'))
    assert 'việt' in {
        word['text'].lower() for sample in Store('a') for word in sample.label['words']
    }
    assert main(['data', 'browse', 'a', '--out', 'visualizations']) == 0


def test_total_text_converter_decodes_escapes():
    texts = ['Café', '£5', '€', '😀', 'it\'s "a"', '\\', '\\xe9', 'a,b']
    literals = [*map(ascii, texts), "'JOE'S'", r"'A\B'", "'é\\xe9'"]
    content = ''.join(TOTAL_TEXT.replace('{!r}', literal) for literal in literals)
    label = convert_label('totaltext', 'gt/poly_gt_a.txt', content)
    assert [word.text for word in label.words] == [*texts, "JOE'S", 'A\\B', 'éé']


def test_mmocr_converter_repairs_only_ignored_regions(capsys):
    polygons = [[], [5, 5], [5, 5, 9, 9], [5, 5, 9], [0, 0, 1, 0, 1, 1], [300, 0, 320, 0, 320, 9]]
    polygons.append([190, 0, 290, 0, 290, 9, 190, 9])
    records = [
        {
            'img_path': 'a.png',
            'instances': [
                {'polygon': POLYGON, 'text': 'a', 'ignore': False},
                *({'polygon': polygon, 'text': '#', 'ignore': ignore} for polygon in polygons),
            ],
        }
        for ignore in (True, False)
    ]
    content = json.dumps({'data_list': records})
    label = convert_label('mmocr', 'l.json', content, 'l.json', expected_status=1)
    assert [(word.bbox, word.text) for word in label.words] == [(BOX, 'a'), ((190, 0, 200, 9), '')]
    assert capsys.readouterr().err.count('data_list[1]: instances[') == len(polygons)


def test_icdar2015_converter_drops_ignored_region_outside_image():
    label = convert_label('icdar2015', 'gt/gt_a.txt', f'{QUAD},a\n300,0,320,0,320,9,300,9,###')
    assert [word.text for word in label.words] == ['a']
