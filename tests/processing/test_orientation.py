"""Orientation detection with the real classifier and recognizer."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import make_sans_renderer

from docmm.imaging import affine
from docmm.ocr.orientation import classify_line, recognize_line
from docmm.processing.orientation import (
    Orientation,
    compute_text_layer_rotation,
    detect_orientation,
)

ROTATIONS = [0, 90, 180, 270]
ENGLISH = 'Please pay the total amount of this invoice within thirty days of delivery'
RUSSIAN = 'Настоящий договор вступает в силу с момента подписания и действует до исполнения'
HEBREW = 'הסכם זה ייכנס לתוקף ביום חתימתו ויעמוד בתוקפו עד למילוי כל התחייבויות הצדדים'
GREEK = 'Η παρούσα σύμβαση ισχύει από την ημερομηνία υπογραφής και μέχρι την εκπλήρωση'
ARMENIAN = 'Սույն պայմանագիրն ուժի մեջ է մտնում ստորագրման պահից և գործում է մինչև կատարումը'
SYMMETRIC_NUMBERS = '6800 9610 806 999 600 1001 669 1986 9060'


def render_text(text=ENGLISH, line_count=12, size=20, seed=0):
    """Return a grayscale page of shuffled words of ``text``, and those words."""
    rng = np.random.default_rng(seed)
    lines = [' '.join(rng.permutation(text.split())[:6]) for _ in range(line_count)]
    renderer = make_sans_renderer(size)
    width = int(max(map(renderer.measure_width, lines))) + 2 * size
    image = Image.new('RGB', (width, int(renderer.compute_height(line_count)) + 2 * size), 'white')
    words = renderer.draw(ImageDraw.Draw(image), lines, (size, size))
    return np.array(image.convert('L')), words


def rotate_page(image, words, degrees):
    rotated, matrix = affine.rotate_right_angle(image, degrees)
    return rotated, [affine.map_word(word, matrix) for word in words]


def run_detection(image, words=()):
    return detect_orientation(image, classify_line, recognize_line, words)


def reject_model_call(line):
    pytest.fail('the model must not run')


@pytest.mark.parametrize('seed', range(8))
def test_rotation_is_independent_of_size_skew_noise_and_polarity(seed):
    rng = np.random.default_rng(seed)
    image, _ = render_text(
        line_count=rng.integers(1, 15), size=int(rng.integers(11, 60)), seed=seed
    )
    image = affine.rotate_image(image, rng.uniform(-4, 4), 255)[0]
    image = (0.6 * image + 50 + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8)
    rotation = ROTATIONS[seed % 4]
    image = affine.rotate_right_angle(255 - image if seed >= 4 else image, rotation)[0]
    assert run_detection(image) == Orientation(rotation)


def test_upright_page_does_not_run_recognizer():
    assert detect_orientation(render_text()[0], classify_line, reject_model_call) == Orientation()


def test_upright_text_layer_runs_no_model():
    image, words = render_text(HEBREW)
    assert detect_orientation(image, reject_model_call, reject_model_call, words) == Orientation()


@pytest.mark.parametrize('rotation', ROTATIONS)
def test_text_layer_orients_unsupported_script(rotation):
    image, words = rotate_page(*render_text(HEBREW), rotation)
    assert compute_text_layer_rotation(words) == rotation
    assert run_detection(image, words) == Orientation(rotation)


def test_legible_pixels_override_reversed_text_layer():
    image, words = render_text()
    assert run_detection(image, rotate_page(image, words, 180)[1]) == Orientation()


def test_text_layer_of_a_stamp_does_not_orient_a_scan():
    image, words = render_text()
    assert run_detection(np.rot90(image, 2), words[:3]) == Orientation(180)


@pytest.mark.parametrize(
    'text', [RUSSIAN, HEBREW, GREEK, ARMENIAN, SYMMETRIC_NUMBERS], ids=lambda text: text[:2]
)
@pytest.mark.parametrize('line_count', [1, 12])
def test_upright_scripts_and_digits_are_not_rotated(text, line_count):
    assert run_detection(render_text(text, line_count)[0]).rotation == 0


def test_sideways_cyrillic_page_is_rotated():
    assert run_detection(np.rot90(render_text(RUSSIAN)[0])) == Orientation(90)


def test_unreadable_sideways_text_is_ambiguous():
    assert run_detection(np.rot90(render_text(HEBREW)[0])) == Orientation(is_ambiguous=True)


@pytest.mark.parametrize('rotation', [0, 180])
def test_prose_outranks_a_larger_sideways_block(rotation):
    page = np.full((1200, 900), 255, np.uint8)
    prose = render_text(line_count=10)[0]
    block = np.rot90(render_text(line_count=13, seed=1)[0])
    page[: prose.shape[0], : prose.shape[1]] = prose
    page[-block.shape[0] :, : block.shape[1]] = block
    assert run_detection(np.rot90(page, rotation // 90)) == Orientation(rotation)


@pytest.mark.parametrize('shape', [(1, 1), (3, 900), (900, 5), (300, 400, 3)])
def test_image_without_text_is_upright(shape):
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for image in (np.zeros_like(noise), np.full_like(noise, 255), noise):
        assert run_detection(image) == Orientation()
