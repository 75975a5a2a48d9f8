import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from docmm.imaging.color_contrast import restore_color_contrast

TEXT = 'Total -1,234.56'


def draw_band(background, foreground, font_size=24):
    """Return a white page with text on a band, and the mask of the text."""
    mask = Image.new('L', (10 * font_size + 40, 5 * font_size))
    ImageDraw.Draw(mask).text((30, 2 * font_size), TEXT, 255, ImageFont.load_default(font_size))
    image = Image.new('RGB', mask.size, 'white')
    image.paste(background, (10, font_size, mask.width - 10, 4 * font_size))
    image.paste(foreground, mask=mask)
    return np.array(image), np.array(mask) > 200


def convert_to_gray(image):
    return cv2.cvtColor(np.uint8(image), cv2.COLOR_RGB2GRAY).astype(int)


@pytest.mark.parametrize('seed', range(40))
def test_text_of_equal_luminance_becomes_visible_in_gray(seed):
    rng = np.random.default_rng(seed)
    while True:
        colors = rng.integers(256, size=(2, 3))
        levels = convert_to_gray(colors[None])[0]
        if np.ptp(levels) < 15 and np.ptp(colors, axis=0).max() > 120:
            break
    image, mask = draw_band(*map(tuple, colors.tolist()), int(rng.integers(16, 90)))
    original = image.copy()
    contrast = abs(convert_to_gray(restore_color_contrast(image)) - levels[0])
    assert np.mean(contrast[mask] > 90) > 0.99
    assert np.array_equal(image, original)


def test_text_in_jpeg_becomes_visible_in_gray():
    image, mask = draw_band((0, 150, 0), (220, 30, 30), 32)
    image = cv2.imdecode(cv2.imencode('.jpg', image[..., ::-1])[1], cv2.IMREAD_COLOR_RGB)
    assert np.mean(abs(convert_to_gray(restore_color_contrast(image))[mask] - 88) > 80) > 0.9


@pytest.mark.parametrize(
    ('background', 'foreground'),
    [
        ('white', 'black'),
        ('white', 'red'),
        ('yellow', 'black'),
        ('navy', 'white'),
        ('cyan', 'blue'),
    ],
)
def test_legible_page_is_unchanged(background, foreground):
    image, _ = draw_band(background, foreground)
    assert restore_color_contrast(image) is image


def test_highlight_and_chart_are_unchanged():
    image, mask = draw_band('white', 'black')
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    image[y - 2 : y + height + 2, x : x + width, 2] = 0
    image[10:30, 20:40] = image[5:30, 60:66] = 255, 255, 0
    assert restore_color_contrast(image) is image
