import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from docmm.ocr.tesseract import TesseractRecognizer, find_words


@pytest.mark.skipif(not shutil.which('tesseract'), reason='tesseract is not installed')
def test_tessdata_directory_needs_no_config_files(tmp_path, monkeypatch):
    listing = subprocess.check_output(['tesseract', '--list-langs'], text=True)
    tessdata_directory = Path(re.search(r'"(.+)"', listing)[1])
    (tmp_path / 'eng.traineddata').symlink_to(tessdata_directory / 'eng.traineddata')
    monkeypatch.setenv('TESSDATA_PREFIX', str(tmp_path))
    image = Image.new('L', (220, 50), 255)
    ImageDraw.Draw(image).text((10, 5), 'Net income', 0, ImageFont.load_default(32))
    assert TesseractRecognizer()([np.array(image)])[0][0] == 'Net income'
    assert [word.text for word in find_words(np.array(image))] == ['Net', 'income']
