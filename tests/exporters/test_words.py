import docmm
from docmm.exporters.words import to_hocr


def test_hocr_names_system_with_version():
    assert f'name="ocr-system" content="docmm {docmm.__version__}"' in to_hocr([]).decode()
