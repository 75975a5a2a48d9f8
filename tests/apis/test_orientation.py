"""Rotated pages, end to end: the same content as upright, in the input's coordinates."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
from PIL import Image
from support import ROOT, TEXTS, draw_grid, get_text_rows, make_table_pdf

from docmm.apis import SpotInferencer, TableInferencer
from docmm.apis.orientation import AMBIGUOUS_ORIENTATION_WARNING, UprightPage, orient_page
from docmm.imaging import affine
from docmm.io.pages import Page
from docmm.processing.orientation import Orientation
from docmm.structures import Word
from docmm.structures.results import Extraction, Field

CASES = ROOT / 'tests/fixtures/cases'
IMAGE, WORDS = draw_grid()


@pytest.fixture(scope='module')
def table_inferencer():
    return TableInferencer(device='cpu')


@pytest.fixture(scope='module')
def spot_inferencer():
    return SpotInferencer(device='cpu')


def rotate_grid(degrees):
    pixels, matrix = affine.rotate_right_angle(np.array(IMAGE), degrees)
    return Image.fromarray(pixels), matrix


def get_rows(page):
    (table,) = page['tables']
    return get_text_rows(table['cells'])


@pytest.mark.parametrize('degrees', [0, 90, 180, 270, -90])
def test_right_angle_matrix_maps_pixel_centers(degrees):
    image = np.arange(35, dtype=np.uint8).reshape(5, 7)
    rotated, matrix = affine.rotate_right_angle(image, degrees)
    centers = np.argwhere(image >= 0)[:, ::-1] + 0.5
    x, y = affine.map_points(centers, matrix).astype(int).T
    assert np.array_equal(rotated, np.rot90(image, degrees // 90))
    assert np.array_equal(rotated[y, x], image.ravel())


@pytest.mark.parametrize('rotation', [90, 180, 270])
def test_spotting_maps_words_back_in_upright_order(spot_inferencer, rotation):
    image, matrix = rotate_grid(rotation)
    (upright,) = spot_inferencer.run(IMAGE)
    (result,) = spot_inferencer.run(image)
    assert (result.rotation, result.width, result.height) == (rotation, *image.size)
    for word, expected in zip(chain(*result.content), chain(*upright.content), strict=True):
        assert word.text == expected.text
        assert word.polygon == pytest.approx(affine.map_word(expected, matrix).polygon)


@pytest.mark.parametrize('rotation', [90, 180, 270])
@pytest.mark.parametrize('as_mapping', [False, True])
def test_user_words_are_in_input_coordinates(table_inferencer, rotation, as_mapping):
    image, matrix = rotate_grid(rotation)
    words = [Word.from_box(affine.map_word(word, matrix).bbox, word.text) for word in WORDS]
    result = table_inferencer(image, words={0: words} if as_mapping else words)
    (page,) = result['predictions'][0]['pages']
    assert page['rotation'] == rotation
    assert get_rows(page) == TEXTS
    assert words[0].is_inside(page['tables'][0]['cells'][0]['bbox'])


@pytest.mark.parametrize(
    ('name', 'expected_row'),
    [
        ('upside-down.png', ['Northgate', '412', '18.5', '920.40']),
        ('upside-down-pdf.pdf', ['Bolts', '120', '0.35', '42.00']),
    ],
)
def test_upside_down_table_is_read_upright(table_inferencer, name, expected_row):
    (page,) = table_inferencer(CASES / name)['predictions'][0]['pages']
    assert page['rotation'] == 180
    assert get_rows(page)[1] == expected_row


def test_upside_down_line_is_read_upright(spot_inferencer):
    (line,) = spot_inferencer.run(CASES / 'upside-down-line.png')[0].content
    assert [word.text for word in line] == ['Invoice', 'total', '1234.56']


def test_sideways_pdf_reports_rotation(table_inferencer):
    (page,) = table_inferencer(make_table_pdf(turn=90))['predictions'][0]['pages']
    assert page['rotation'] == 90
    assert get_rows(page) == TEXTS


def test_batch_rotates_each_page_separately(spot_inferencer):
    images = [rotate_grid(180)[0], IMAGE, rotate_grid(90)[0]]
    output = spot_inferencer(images, batch_size=3, return_vis=True)
    assert [item['pages'][0]['rotation'] for item in output['predictions']] == [180, 0, 90]
    assert len({image.shape for image in output['visualization']}) == 1


def test_auto_rotate_false_disables_detection(spot_inferencer):
    assert spot_inferencer.run(rotate_grid(180)[0], auto_rotate=False)[0].rotation == 0


def test_extraction_boxes_are_mapped_back():
    upright = UprightPage.from_page(Page(0, np.zeros((100, 60, 3), np.uint8), dpi=(100, 200)), 90)
    field = Field('9.00', 0.5, (10, 5, 40, 15))
    lines = [Word.from_box(field.bbox, 'text')]
    result = upright.build_result(Extraction({'a': field, 'b': None}, {'c': field}, lines), [])
    expected = Field('9.00', 0.5, (5, 60, 15, 90))
    assert upright.page.dpi == (200, 100)
    assert (result.width, result.height) == (60, 100)
    assert result.content.fields == {'a': expected, 'b': None}
    assert result.content.answers == {'c': expected}
    assert result.content.lines[0].bbox == expected.bbox


def test_ambiguous_page_has_warning(monkeypatch):
    monkeypatch.setattr(
        'docmm.apis.orientation.detect_orientation', lambda *_: Orientation(is_ambiguous=True)
    )
    assert orient_page(Page(0, np.array(IMAGE))).page.warnings == [AMBIGUOUS_ORIENTATION_WARNING]


@pytest.mark.parametrize('attributes', [{'source': 'ocr_layer'}, {'is_vertical': True}])
def test_ocr_layer_and_vertical_writing_do_not_orient_page(attributes):
    words = [replace(word, **{'source': 'pdf'} | attributes) for word in WORDS]
    assert orient_page(Page(0, np.array(rotate_grid(180)[0]), words)).rotation == 180
