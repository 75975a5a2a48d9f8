import shutil

import numpy as np
import pytest
import torch
from mmengine.registry import MODELS, DefaultScope
from PIL import Image, ImageDraw
from support import make_sans_renderer

from docmm.engine.config import load_config
from docmm.errors import ModelError, OptionError
from docmm.ocr import build_text_recognizer


def render_line(text):
    renderer = make_sans_renderer(24)
    image = Image.new('RGB', (int(renderer.measure_width(text)) + 12, 32), 'white')
    renderer.draw(ImageDraw.Draw(image), [text], (6, 1))
    return np.array(image.convert('L'))


@pytest.mark.parametrize('name', ['rapidocr', 'tesseract'])
def test_recognizer_returns_results_in_input_order(name):
    if name == 'tesseract' and not shutil.which(name):
        pytest.skip('tesseract is not installed')
    recognizer = build_text_recognizer(name)
    texts = ['Net income', '1,204.50', 'Total']
    results = recognizer([render_line(text) for text in texts])
    assert [text for text, _ in results] == texts
    assert all(0.5 < score <= 1 for _, score in results)
    assert recognizer([]) == []


def test_mmocr_recognizer_loads_only_matching_weights(tmp_path):
    cfg = load_config('mmocr::textrecog/crnn/crnn_mini-vgg_5e_mj.py')
    cfg.dump(tmp_path / 'crnn.py')
    with DefaultScope.overwrite_default_scope('mmocr'):
        state_dict = MODELS.build(cfg.model).state_dict()
    state_dict['decoder.decoder.1.embedding.bias'][7] = 100  # Forces the output "7".
    torch.save({'state_dict': state_dict}, tmp_path / 'crnn.pth')
    recognizer = build_text_recognizer(f'mmocr:{tmp_path / "crnn.py"},{tmp_path / "crnn.pth"}')
    assert [text for text, _ in recognizer([render_line('one'), render_line('two')])] == ['7', '7']
    torch.save({'state_dict': {'other.weight': torch.ones(1)}}, tmp_path / 'crnn.pth')
    with pytest.raises(ModelError, match='do not match the model'):
        build_text_recognizer(f'mmocr:{tmp_path / "crnn.py"},{tmp_path / "crnn.pth"}')


def test_unknown_recognizer_name_raises_error_listing_valid_names():
    with pytest.raises(OptionError, match=r'rapidocr, spotter.*, tesseract'):
        build_text_recognizer('easyocr')
