import string
from dataclasses import replace

import numpy as np
import pytest
from pdf_support import read_page, show_text

from docmm.errors import OptionError
from docmm.ocr import build_text_recognizer
from docmm.processing.table.text_lines import find_lines, recognize_lines
from docmm.processing.words.reader import WordReader
from docmm.structures import Word

LINES = ['Northgate', '412.38', 'Millbrook', '8,753', 'Harbour', '960.83', 'Station']


@pytest.fixture(scope='module')
def recognizer():
    return build_text_recognizer('rapidocr')


def read_lines_page(mapping=None):
    lines = [show_text(text, y=180 - 20 * index, font='M') for index, text in enumerate(LINES)]
    return read_page(''.join(lines), mapping=mapping)


def read_region(page, recognizer, reader=None):
    def recognize_remainder(excluded_boxes, line_recognizer):
        return recognize_lines(find_lines(page.image, None, excluded_boxes), line_recognizer)

    reader = reader or WordReader()
    return reader.read_region(page.image, page.text_layer, recognizer, recognize_remainder)


def get_texts(region):
    return [word.text for word in sorted(region.words, key=lambda word: word.bbox[1])]


@pytest.mark.parametrize(
    'mapping',
    [
        {},
        {'3': '8', '8': '3'},
        {'9': '2'},
        {'i': '9'},
        {'t': '\ufffd'},
        {'t': ' ', '6': ' '},
        {digit: str((int(digit) + 3) % 10) for digit in string.digits},
        {code: chr(0xE000 + ord(code)) for code in string.ascii_letters + string.digits},
        {code: chr(0x4E00 + ord(code)) for code in string.ascii_letters + string.digits},
    ],
    ids=[
        'correct',
        'swap',
        'digit',
        'letter',
        'unmapped',
        'space',
        'digits',
        'private use',
        'ideographs',
    ],
)
def test_page_overrides_wrong_unicode_mapping(recognizer, mapping):
    region = read_region(read_lines_page(mapping), recognizer)
    assert get_texts(region) == LINES
    assert region.warnings == []


@pytest.mark.parametrize('mapping', [{'0': 'O'}, {'1': 'l'}], ids=str)
def test_digit_that_is_mapped_to_a_similar_letter_is_repaired(recognizer, mapping):
    texts = ['Northgate', '920.41', '115.06', '3,107']
    lines = [show_text(text, y=180 - 20 * index, font='M') for index, text in enumerate(texts)]
    assert get_texts(read_region(read_page(''.join(lines), mapping=mapping), recognizer)) == texts


def test_letter_in_identifier_is_kept_beside_its_digit(recognizer):
    texts = ['10O5', '20O7', '300']
    lines = [show_text(text, y=180 - 20 * index) for index, text in enumerate(texts)]
    assert get_texts(read_region(read_page(''.join(lines)), recognizer)) == texts


def test_font_is_checked_once_per_document(recognizer):
    line_counts = []

    def count_lines(lines):
        line_counts.append(len(lines))
        return recognizer(lines)

    reader = WordReader()
    page = read_lines_page()
    read_region(page, count_lines, reader)
    assert 0 < sum(line_counts) <= 4
    line_counts.clear()
    read_region(page, count_lines, reader)
    assert sum(line_counts) == 0
    other_document = read_lines_page({'3': '8', '8': '3'})
    assert get_texts(read_region(other_document, recognizer, reader)) == LINES


def test_symbol_that_ocr_reads_as_a_letter_is_kept(recognizer):
    def misread_dollars(lines):
        return [(text.replace('$', 'S'), 1.0) for text, _ in recognizer(lines)]

    page = read_page(show_text('US$412') + show_text('US$87', y=80) + show_text('$30', y=60))
    assert get_texts(read_region(page, misread_dollars)) == ['US$412', 'US$87', '$30']


def test_unmapped_minus_sign_becomes_ascii():
    page = read_page(show_text('-.25', font='M'), mapping={'-': '\ufffd'})
    assert get_texts(read_region(page, lambda lines: [('\u2212.25', 1.0)] * len(lines))) == ['-.25']


@pytest.mark.parametrize('sign', '+<')
def test_sign_that_is_mapped_to_a_digit_is_repaired(recognizer, sign):
    content = f'BT /M 10 Tf 20 100 Td ({sign}) Tj /F 10 Tf (13.20) Tj ET '
    page = read_page(content + show_text('613.20', y=80), mapping={sign: '6'})
    assert get_texts(read_region(page, recognizer)) == [f'{sign}13.20', '613.20']


def test_unmapped_dash_is_kept(recognizer):
    content = show_text('Northgate 412.38') + show_text('\xb1', y=80, font='M')
    page = read_page(content, mapping={'\xb1': '\ufffd'})
    assert get_texts(read_region(page, recognizer))[-1] == '–'


def test_strip_beside_a_known_word_is_omitted(recognizer):
    page = read_page(show_text('Northgate'))
    x1, y1, _, y2 = page.text_layer[0].bbox
    lines = [Word.from_box((x1 - gap - 3, y1, x1 - gap, y2), '1', 0.99) for gap in (4, 30)]
    region = WordReader().read_region(page.image, page.text_layer, recognizer, lambda *_: lines)
    assert region.words == [*page.text_layer, lines[1]]


def test_modes(recognizer):
    page = read_lines_page({'9': '2'})
    assert '260.83' in get_texts(read_region(page, recognizer, WordReader('never')))
    region = read_region(page, recognizer, WordReader('always'))
    assert get_texts(region) == LINES
    assert {word.source for word in region.words} == {'ocr'}
    with pytest.raises(OptionError, match='auto, always or never'):
        WordReader('sometimes')


def test_ocr_layer_replaces_lines_that_the_recognizer_cannot_read():
    page = read_lines_page()
    page.text_layer = [replace(word, source='ocr_layer') for word in page.text_layer]
    assert get_texts(read_region(page, lambda lines: [('', 0.0)] * len(lines))) == LINES


def test_text_layer_that_ocr_cannot_confirm_is_kept_with_a_warning():
    region = read_region(read_lines_page(), lambda lines: [('', 0.0)] * len(lines))
    assert get_texts(region) == LINES
    assert 'could not be confirmed' in region.warnings[0]
    assert region.reliability < 0.5


@pytest.mark.parametrize('dpi', [100, 200, 300])
@pytest.mark.parametrize('leader', ['.' * 20, ' .' * 12])
def test_leaders_are_removed_from_a_scan(recognizer, leader, dpi):
    content = show_text(f'Northgate{leader}') + show_text('10.1.1.1.1.1', y=80)
    page = read_page(content + show_text('Mississippi', y=60), dpi)
    texts = get_texts(read_region(page, recognizer, WordReader('always')))
    assert texts == ['Northgate', '10.1.1.1.1.1', 'Mississippi']


@pytest.mark.parametrize(
    ('mark', 'expected'),
    [('', '☐'), ('22 55 m 24 52 l 28 58 l S', '☑'), ('20 50 m 30 60 l 20 60 m 30 50 l S', '☒')],
)
def test_drawn_check_box(recognizer, mark, expected):
    page = read_page(show_text('Goods were delivered') + f'0.7 w 20 50 10 10 re S {mark}')
    assert get_texts(read_region(page, recognizer))[-1] == expected


def test_blank_region(recognizer):
    page = read_page('')
    assert np.ptp(page.image) == 0
    assert read_region(page, recognizer).words == []
