"""The pretrained model. `test_serum.py` trains a model, and covers the options."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from docmm.apis import ExtractInferencer
from docmm.cli import main
from docmm.datasets.store import Store
from docmm.errors import OptionError
from docmm.evaluation.functional.extraction import compute_field_f1, normalize_for_comparison
from docmm.imaging.text_rendering import TextRenderer, list_font_families
from docmm.visualization.draw import draw_fields

LINES = ['Corner Market Ltd', '12 Mill Road, 40213 York', 'Receipt', 'Date: 14/03/2021']
AMOUNTS = {'2 x Tea': '5.00', '1 x Bread': '3.20', 'Total': '8.20', 'Cash': '10.00'}


@pytest.fixture(scope='module')
def inferencer():
    return ExtractInferencer()


def draw_receipt():
    """Return a receipt, and the words of its amounts."""
    image = Image.new('L', (460, 330), 255)
    family = next(family for family in list_font_families(False) if family.name == 'dejavu sans')
    renderer = TextRenderer(family.regular, 20, 0, 1.5)
    canvas = ImageDraw.Draw(image)
    renderer.draw(canvas, LINES[:3], (20, 20), 420, 0.5)
    renderer.draw(canvas, [LINES[3], *AMOUNTS], (20, 130))
    return image, renderer.draw(canvas, list(AMOUNTS.values()), (20, 160), 420, 1)


@pytest.mark.parametrize('device', ['cpu', pytest.param('cuda', marks=pytest.mark.gpu)])
@pytest.mark.parametrize('scale', [1, 2.5])
def test_extraction_returns_date_and_total(device, scale):
    image, amounts = draw_receipt()
    image = image.resize([round(scale * length) for length in image.size])
    result = ExtractInferencer(device=device).run(image)[0].content
    assert (result.record['date'], result.record['total']) == ('14/03/2021', '8.20')
    assert np.divide(result.fields['total'].bbox, scale) == pytest.approx(amounts[2].bbox, abs=14)


def test_blank_page_returns_empty_record(inferencer):
    assert inferencer.run(Image.new('L', (300, 400), 240))[0].content.record == {}


def test_unknown_key_raises_option_error(inferencer):
    with pytest.raises(OptionError, match='its keys are company, date, address, total'):
        inferencer.run(draw_receipt()[0], keys=['tip'])


def test_extraction_ignores_punch_holes(inferencer):
    image = Image.new('L', (827, 1169), 245)
    for y in (420, 730):
        ImageDraw.Draw(image).ellipse((40, y, 64, y + 24), 30)
    assert inferencer.run(image)[0].content.record == {}


def test_unanswerable_question_returns_none(inferencer):
    question = 'Who is the passenger?'
    result = inferencer.run(draw_receipt()[0], questions=question)[0].content
    assert result.answers == {question: None}


def test_draw_fields_joins_captions_of_one_row():
    image = np.full((60, 300, 3), 255, np.uint8)
    left_box = (5, 20, 90, 40)
    right_box = (120, 22, 200, 42)
    actual = draw_fields(image, [('date: 1/2/21', left_box), ('time: 9:30', right_box)])
    expected = draw_fields(image, [('date: 1/2/21; time: 9:30', left_box)])
    assert np.array_equal(actual[:, 300:], expected[:, 300:])


def test_field_f1_on_real_receipts_exceeds_threshold(inferencer, real_data, tmp_path):
    command = ['data', 'convert', 'sroie-fields', str(real_data / 'sroie/dev')]
    assert main([*command, '--out', str(tmp_path)]) == 0
    pairs = [
        [inferencer.run(sample.image)[0].content.record, sample.label['fields']]
        for sample in list(Store(tmp_path))[::3]
    ]
    assert compute_field_f1(normalize_for_comparison(pairs))['f1'] > 0.6


@pytest.mark.parametrize('rotation', [90, 180])
def test_rotated_receipt_returns_same_record(inferencer, rotation):
    image, _ = draw_receipt()
    (result,) = inferencer.run(image.rotate(rotation, expand=True))
    assert result.rotation == rotation
    assert result.content.record == inferencer.run(image)[0].content.record
