"""Normalization is invariant to how a formula was captured."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from docmm.latex.render import render_mathtext
from docmm.processing.formula.preprocess import normalize_formula


def render_formula(tokens='E = m c ^ { 2 }', dpi=200, margin=20):
    pixels = render_mathtext(tokens.split(), dpi=dpi)
    x, y, width, height = cv2.boundingRect((pixels < 190).astype(np.uint8))
    return ImageOps.expand(Image.fromarray(pixels[y : y + height, x : x + width]), margin, 255)


def render_with_rectangle(bbox, fill):
    """Negative coordinates in ``bbox`` count from the right or bottom edge."""
    image = render_formula(margin=200)
    ImageDraw.Draw(image).rectangle(np.mod(bbox, image.size * 2).tolist(), fill=fill)
    return image


def render_on_panel():
    image = Image.new('L', (700, 500), 30)
    ImageDraw.Draw(image).rounded_rectangle((80, 80, 400, 220), 12, 255)
    image.paste(render_formula(), (110, 110))
    return image


def normalize_image(image):
    return normalize_formula(np.asarray(image), 11.5)[0]


def assert_similar_after_normalization(image, reference_image):
    actual = normalize_image(image)
    expected = normalize_image(reference_image)
    assert actual.shape == pytest.approx(expected.shape, abs=2)
    assert cv2.absdiff(cv2.resize(actual, expected.shape[::-1]), expected).mean() < 12


IMAGE_FACTORIES = {
    'frame': lambda: ImageOps.expand(render_formula(), 1, 60),
    'dark frame': lambda: ImageOps.invert(ImageOps.expand(render_formula(), 2, 90)),
    'two sides': lambda: ImageOps.expand(render_formula(margin=60), (1, 1, 0, 0), 0),
    'inset frame': lambda: ImageOps.expand(ImageOps.expand(render_formula(), 2, 0), 30, 255),
    'panel': render_on_panel,
    'rule below': lambda: ImageOps.expand(render_formula(), (0, 0, 0, 1), 128),
    'bar beside': lambda: render_with_rectangle((9, 0, 13, -1), fill=0),
    'noise dot': lambda: render_with_rectangle((5, 5, 6, 6), fill=0),
    'blue on dark': lambda: ImageOps.colorize(render_formula(), 'blue', '#1e1e1e'),
    'red on green': lambda: ImageOps.colorize(render_formula(), 'red', 'green'),
}


@pytest.mark.parametrize('name', IMAGE_FACTORIES)
def test_normalization_ignores_frames_rules_noise_and_colors(name):
    assert_similar_after_normalization(IMAGE_FACTORIES[name](), render_formula())


@pytest.mark.parametrize(
    'tokens',
    ['=', r'\mathrm { E }', '| x |', r'\frac { 1 } { 2 }', r'\overline { a + b }', r'\equiv'],
)
def test_normalization_preserves_symbols_in_tight_crop(tokens):
    assert_similar_after_normalization(render_formula(tokens, margin=0), render_formula(tokens))


@pytest.mark.parametrize('tokens', [r'1 , \ldots , n', r'\div', r'x \cdots'])
def test_symbol_height_estimate_ignores_dots(tokens):
    low_dpi_result = normalize_image(render_formula(tokens, dpi=150))
    high_dpi_result = normalize_image(render_formula(tokens, dpi=500))
    assert high_dpi_result.shape == pytest.approx(low_dpi_result.shape, rel=0.2)
    assert len(high_dpi_result) < 26
