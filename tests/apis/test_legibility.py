from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from support import encode_image

from docmm.apis import EnhanceInferencer, SpotInferencer
from docmm.apis.legibility import make_page_legible, scale_user_words
from docmm.io.pages import Page
from docmm.structures import Word

CASES_DIRECTORY = Path(__file__).parents[1] / 'fixtures/cases'


@pytest.fixture(scope='module')
def spotter():
    return SpotInferencer(device='cpu')


def get_words(inferencer, source):
    (page,) = inferencer(source)['predictions'][0]['pages']
    return page['words'], (page['width'], page['height'])


@pytest.mark.parametrize(
    ('name', 'expected'),
    [
        ('fax-aspect-ratio.tif', 'Invoice total 1234.56'),
        ('phone-heic.HEIC', 'Invoice total 1234.56'),
        ('red-on-green.png', 'Black words here Red on green 4567'),
        ('ten-bit.png', 'Invoice total 1234.56'),
        (
            'transparent-with-band.png',
            'Header band text Black body text 1234.56 Second body line 789',
        ),
    ],
)
def test_spotter_reads_what_image_shows(spotter, name, expected):
    words, _ = get_words(spotter, CASES_DIRECTORY / name)
    assert ' '.join(word['text'] for word in words) == expected


@pytest.mark.parametrize('rotation', [0, 90])
@pytest.mark.parametrize('scale', [(1, 0.5), (0.5, 1)])
def test_fax_results_are_in_pixels_of_file(spotter, scale, rotation):
    image = Image.new('L', (400, 160), 255)
    text = 'Invoice total due today\nPlease send the payment'
    ImageDraw.Draw(image).text((20, 40), text, 0, ImageFont.load_default(30), spacing=12)
    image = image.rotate(rotation, expand=True)
    fax = image.resize(np.multiply(image.size, scale).astype(int).tolist())
    expected_words, _ = get_words(spotter, image)
    words, size = get_words(
        spotter, encode_image(fax, 'TIFF', dpi=(200 * scale[0], 200 * scale[1]))
    )
    assert size == fax.size and [word['text'] for word in words] == text.split()
    for word, expected in zip(words, expected_words, strict=True):
        center = np.reshape(word['polygon'], (-1, 2)).mean(0)
        assert center == pytest.approx(
            np.reshape(expected['polygon'], (-1, 2)).mean(0) * scale, abs=3
        )


def test_user_words_are_scaled_with_page():
    page = Page(1, np.zeros((10, 10, 3), np.uint8), pixel_aspect_ratio=0.5)
    words = [Word.from_box((1, 2, 3, 4), 'a')]
    legible_page = make_page_legible(page)
    assert scale_user_words(words, page, legible_page)[0].bbox == (1, 4, 3, 8)
    assert scale_user_words({1: words}, page, legible_page)[1][0].bbox == (1, 4, 3, 8)


def test_enhancement_gets_true_colors_and_size(monkeypatch):
    image = Image.open(CASES_DIRECTORY / 'red-on-green.png')
    monkeypatch.setattr('docmm.apis.enhance.restore_pages', lambda model, images, *_: images)
    (result,) = EnhanceInferencer('binarize', device='cpu').run(encode_image(image, dpi=(200, 100)))
    assert np.array_equal(result.content, image)
