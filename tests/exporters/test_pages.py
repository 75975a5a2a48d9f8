import gc
import sys

import numpy as np
import pytest
from PIL import Image

from docmm.errors import DecodeError
from docmm.exporters.pages import has_equal_pages, write_pages
from docmm.io.pages import read_pages

PIXELS = np.random.default_rng(0).integers(256, size=(21, 13, 3), dtype=np.uint8)
PAGES = [Image.fromarray(PIXELS).convert(mode) for mode in ('RGB', 'L', '1')]


def test_tiff_is_lossless(tmp_path):
    write_pages(tmp_path / 'a.tif', iter(PAGES), 'note')
    for page, decoded in zip(PAGES, read_pages(tmp_path / 'a.tif'), strict=True):
        assert np.array_equal(page.convert('RGB'), decoded.image)


def test_equal_pages_need_same_comment_and_page_count(tmp_path):
    write_pages(tmp_path / 'a.tif', PAGES, 'note')
    write_pages(tmp_path / 'b.tif', PAGES[:2], 'note')
    assert has_equal_pages(tmp_path / 'a.tif', tmp_path / 'a.tif', ['note'])
    assert not has_equal_pages(tmp_path / 'a.tif', tmp_path / 'a.tif', ['other'])
    assert not has_equal_pages(tmp_path / 'a.tif', tmp_path / 'b.tif', ['note'])


def test_failing_input_closes_tiff_writer(tmp_path, monkeypatch):
    def iter_pages():
        yield from PAGES
        raise DecodeError('truncated')

    unraisable_errors = []
    monkeypatch.setattr(sys, 'unraisablehook', unraisable_errors.append)
    with pytest.raises(DecodeError):
        write_pages(tmp_path / 'a.tif', iter_pages(), 'note')
    gc.collect()
    assert unraisable_errors == []
