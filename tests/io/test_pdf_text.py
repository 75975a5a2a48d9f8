import string

import numpy as np
import pytest
from pdf_support import read_page, show_text

from docmm.structures.cell_text import join_words

BODY = show_text('The quarterly figures of all five depots', y=150)
BODY_TEXT = 'The quarterly figures of all five depots'
CLIP = '18 95 42 15 re W n'


def read_text(content, **options):
    return ' '.join(word.text for word in read_page(content, **options).text_layer if word.text)


@pytest.mark.parametrize('replacement', ['', '57.90'])
@pytest.mark.parametrize(
    'hidden',
    [
        show_text('42.00', state='1 g'),
        show_text('42.00', state='/Clear gs'),
        show_text('42.00', state='0 0 5 5 re W n'),
        show_text('42.00', state='3 Tr'),
        show_text('42.00', x=900),
        show_text('42.00', size=40, state='1 g'),
        f'/OC /Off BDC {show_text("42.00")} EMC\n',
        show_text('42.00') + 'q 1 g 18 97 40 13 re f Q\n',
        show_text('42.00') + 'q 40 0 0 13 18 97 cm BI /W 1/H 1/BPC 8/CS/G/F/AHx ID ff> EI Q\n',
    ],
    ids=['white', 'alpha', 'clip', 'mode', 'outside', 'large', 'layer', 'path', 'image'],
)
def test_hidden_text_is_omitted(hidden, replacement):
    text = read_text(BODY + hidden + show_text(replacement))
    assert text == f'{BODY_TEXT} {replacement}'.strip()


def test_corrected_number_in_a_line_keeps_the_characters_that_both_share():
    content = show_text('Bolts 42.00') + 'q 1 g 44 97 40 13 re f Q ' + show_text('47.90', 45.01)
    assert read_text(content) == 'Bolts 47.90'


@pytest.mark.parametrize(
    'content',
    [
        show_text('Name: Jaggy Smith') + '51 99.5 28.5 7 re f',
        '51 97 28.5 12 re f ' + show_text('Name: Jaggy Smith'),
    ],
    ids=['bar over text', 'text over bar'],
)
def test_redacted_word_is_omitted(content):
    assert read_text(content) == 'Name: Smith'


@pytest.mark.parametrize(
    'bar',
    ['51 99.5 28.5 6 re f', 'q /Faint gs ' + '51 97 28.5 12 re f ' * 7 + 'Q', '53 97 24 12 re f'],
    ids=['protruding descenders', 'translucent', 'protruding edges'],
)
def test_partly_visible_redacted_word_is_omitted(bar):
    assert read_text(show_text('Name: ') + show_text('agapy', 52) + bar) == 'Name:'


def test_overflow_of_redacted_text_is_omitted():
    content = show_text('Key 1234567890123', state=CLIP) + '39 97 20 12 re f'
    assert read_text(content) == 'Key'


def test_annotation_hides_text():
    square = '/Subtype/Square/Rect[18 97 60 110]/IC[0 0 0]/C[0 0 0]'
    assert read_text(BODY + show_text('42.00'), annotations=[square]) == BODY_TEXT


@pytest.mark.parametrize(
    'content',
    [
        '0 90 99 30 re f ' + show_text('4.2', state='1 g'),
        '0 0.51 0 rg 0 90 99 30 re f ' + show_text('4.2', state='1 0 0 rg'),
        show_text('4.2', state='0.85 g'),
        show_text('4.2', state='1 Tr 0.3 w'),
        show_text('4.2') + '/Faint gs 1 1 0 rg 0 90 99 30 re f',
        show_text('4.2') + '0.6 w 18 103 m 40 103 l S',
    ],
    ids=['inverted', 'equal luminance', 'pale', 'outline', 'highlight', 'strikethrough'],
)
def test_visible_text_is_kept(content):
    assert read_text(content) == '4.2'


@pytest.mark.parametrize('seed', range(12))
def test_random_visible_text_is_kept_and_covered_lines_are_omitted(seed):
    rng = np.random.default_rng(seed)
    characters = list(string.ascii_letters + string.digits + '.,:;-=+/%*!')
    content = ''
    expected = []
    for y in range(20, 190, 20):
        size = rng.uniform(5, 13)
        words = [''.join(rng.choice(characters, rng.integers(1, 8))) for _ in range(5)]
        content += show_text(' '.join(words), rng.uniform(5, 30), y, size)
        if rng.random() < 0.3:
            content += f'q {rng.random():.2f} g 0 {y - 4} 400 17 re f Q\n'
        else:
            expected += words
    dpi = rng.choice([72, 100, 200, 300])
    text = read_text(content, dpi=dpi, rotation=seed % 4 * 90)
    assert sorted(text.split()) == sorted(expected)


@pytest.mark.parametrize('offset', [0, 0.3, 0.8])
@pytest.mark.parametrize('copy_count', [2, 4])
def test_overprinted_text_counts_once(offset, copy_count):
    copies = [BODY + show_text('Still 1100', 20 + offset * (n % 2)) for n in range(copy_count)]
    assert read_text(''.join(copies)) == f'{BODY_TEXT} Still 1100'


@pytest.mark.parametrize('is_in_form', [False, True])
@pytest.mark.parametrize('x', [20, -30], ids=['right', 'left'])
def test_clipped_overflow_stays_whole_within_its_clip(x, is_in_form):
    content = show_text('Oak table with leaves', x, state=CLIP) + show_text('25', 95)
    page = read_page('1 0 0 1 50 9 cm ' + ('/X Do' if is_in_form else content), 72, form=content)
    *overflow, neighbor = page.text_layer
    assert join_words(overflow) == 'Oak table with leaves'
    assert all(60 < word.bbox[0] < word.bbox[2] < 117 for word in overflow)
    assert neighbor.text == '25'


@pytest.mark.parametrize(
    'watermark',
    [
        show_text('DRAFT', 0, 0, 60, '0.3 g 0.8 0.6 -0.6 0.8 40 60 cm'),
        show_text('DRAFT', 20, 130, 60, '/Faint gs'),
        show_text('Copy', 0, 0, 12, '0.85 g 0.8 0.6 -0.6 0.8 40 140 cm'),
        f'/Artifact <</Subtype/Watermark>> BDC {show_text("Copy", size=40)} EMC\n',
        show_text('DRAFT', 20, 130, 60, '0.5 g'),
        show_text('Licensed to ACME', 20, 147, 20, '/Faint gs'),
        '/Artifact <</Subtype/Watermark>> BDC /X Do EMC\n',
    ],
    ids=['diagonal', 'horizontal', 'small', 'tagged', 'mid-gray', 'medium size', 'tagged form'],
)
def test_watermark_is_omitted_and_erased(watermark):
    page = read_page(watermark + BODY, form=show_text('Copy', size=40))
    assert join_words(page.text_layer) == BODY_TEXT
    assert np.abs(page.image.astype(int) - read_page(BODY).image).mean() < 0.01


@pytest.mark.parametrize(
    ('subtype', 'appearance', 'is_erased'),
    [
        ('Watermark', show_text('DRAFT', 20, 130, 20), True),
        ('Stamp', show_text('DRAFT', 20, 130, 60, '/Faint gs'), True),
        ('FreeText', show_text('12.50'), False),
        ('Watermark', '18 97 60 12 re f ' + show_text('DRAFT', 20, 130, 60), False),
    ],
    ids=['watermark', 'stamp', 'typed value', 'redaction'],
)
def test_only_text_watermark_annotations_are_erased(subtype, appearance, is_erased):
    annotation = f'/Subtype/{subtype}/Rect[0 0 400 200]/AP<</N 7 0 R>>'
    page = read_page(BODY, form=appearance, annotations=[annotation])
    assert np.array_equal(page.image, read_page(BODY).image) == is_erased


def test_headings_are_not_watermarks():
    content = show_text('Report', y=20, size=40, state='0.7 g')
    content += show_text('Net weight', 0, 0, state='0.707 0.707 -0.707 0.707 200 60 cm')
    assert read_text(BODY + content) == f'{BODY_TEXT} Report Net weight'


@pytest.mark.parametrize(
    ('operators', 'expected'),
    [
        ('(24.91) Tj /F 7 Tf 4 Ts (2) Tj', '24.91²'),
        ('(24.91) Tj 4 Ts (2) Tj', '24.91²'),
        ('(10) Tj /F 7 Tf 4 Ts (-12) Tj /F 10 Tf 0 Ts ( m) Tj', '10⁻¹² m'),
        ('/F 7 Tf 4 Ts (a) Tj /F 10 Tf 0 Ts (Note) Tj', 'ᵃNote'),
        ('(H) Tj /F 7 Tf -2 Ts (2) Tj /F 10 Tf 0 Ts (O) Tj', 'H₂O'),
        ('(S) Tj /F 8 Tf (MALL) Tj', 'SMALL'),
        ('[(11,) -167 (062.6)] TJ', '11,062.6'),
        ('[(1 ) 278 (1,062.6)] TJ', '11,062.6'),
        ('(11, 062 5) Tj', '11, 062 5'),
        ('[(caf) -100 (\302) 433 (e)] TJ', 'café'),
        ('[(c) 420 (\313) -87 (a)] TJ', 'ça'),
        ('(x^2 a~b) Tj', 'x^2 a~b'),
        ('(Total.........5.2) Tj', 'Total 5.2'),
        ('(Inc. . . . . . . . 12) Tj', 'Inc 12'),
        ('[(Inc.) -600 (.......)] TJ', 'Inc.'),
        ('(Total________ 5) Tj', 'Total 5'),
        ('(... and .. 1.2.3.4.5.6) Tj', '... and .. 1.2.3.4.5.6'),
    ],
)
def test_typography(operators, expected):
    assert read_text(f'BT /F 10 Tf 20 100 Td {operators} ET') == expected


@pytest.mark.parametrize(
    ('mapping', 'expected'),
    [({'a': '−'}, '-b'), ({'a': 'ﬁ'}, 'fib'), ({'a': '𝑥'}, '𝑥b'), ({'a': 'א', 'b': 'ב'}, 'בא')],
)
def test_unicode_mapping(mapping, expected):
    assert read_text(show_text('ab', font='M'), mapping=mapping) == expected


@pytest.mark.parametrize('rotation', [0, 90, 180, 270])
@pytest.mark.parametrize(
    'mapping', [{}, {'-': '2'}, {'.': ':', ',': ';'}, {'.': ',', ',': '.'}], ids=str
)
def test_signs_and_separators_follow_their_shape(mapping, rotation):
    expected = '-1,204.52 12:30 1;2'
    assert read_text(show_text(expected, font='M'), mapping=mapping, rotation=rotation) == expected


@pytest.mark.parametrize('angle', [45, 90, 180, 270])
def test_rotated_lines_are_joined_in_reading_order(angle):
    cos = np.cos(np.radians(angle))
    sin = np.sin(np.radians(angle))
    content = f'{cos:.4f} {sin:.4f} {-sin:.4f} {cos:.4f} 200 100 cm '
    content += show_text('in kg', 0, -12) + show_text('Gross weight', 0, 0)
    assert join_words(read_page(content).text_layer) == 'Gross weight in kg'


def test_form_fields():
    def make_field(index, entries):
        return f'/Subtype/Widget/T(f{index})/Rect[20 {20 * index} 120 {20 * index + 16}]{entries}'

    fields = [
        '/FT/Tx/V(Jane Doe)',
        '/FT/Tx/V(hidden)/F 2',
        '/FT/Tx/V(password)/Ff 8192',
        '/FT/Tx/V()',
        '/FT/Ch/Ff 131072/Opt[[(de)(Germany)][(fr)(France)]]/V(fr)',
    ]
    annotations = [make_field(index, entries) for index, entries in enumerate(fields)]
    assert read_text('', annotations=annotations) == 'Jane Doe France'


@pytest.mark.parametrize('content', ['', show_text('   '), show_text('a', state='0 0 0 0 0 0 cm')])
def test_page_without_glyphs(content):
    assert read_page(content).text_layer == []
