"""Identifies the enhanced PDFs of release 0.1.0, whose pages are enhanced renderings."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pikepdf
import pypdfium2 as pdfium

from docmm.io.page import PDFIUM_LOCK
from docmm.io.pdf_decoder import render_page

from .pdf_editor import ImageTransform

_SAMPLE_TOLERANCE = 2  # of 255; rounding differs between devices
_MAX_MISMATCH_RATIO = 1e-5


def _render_source_page(source: Path | bytes, index: int, size: tuple[int, int]) -> np.ndarray:
    with (
        PDFIUM_LOCK,
        closing(pdfium.PdfDocument(source)) as document,
    ):
        document.init_forms()
        with closing(document[index]) as page:
            return render_page(page, size)


def _has_equal_pixels(old: np.ndarray, new: np.ndarray) -> bool:
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return False
    tolerance = 0 if old.dtype == bool else _SAMPLE_TOLERANCE
    return bool(np.mean(abs(old.astype(np.int16) - new) > tolerance) <= _MAX_MISMATCH_RATIO)


def is_rasterized_result(
    path: Path, source_hash: str, source: Path | bytes, page_count: int, transform: ImageTransform
) -> bool:
    """Test whether a file is the unmodified result of one enhancement of a PDF's first pages.

    Such a file does not record its mode, so its pages are computed again.

    Args:
        path: Any file.
        source_hash: The comment that identifies ``source``.
        source: The input PDF.
        page_count: The maximum page count of ``path``.
        transform: The enhancement.

    Returns:
        Whether each page of ``path`` is ``transform`` of the rendered page of ``source``.
    """
    header = f'%PDF-1.4\n% {source_hash}\n'.encode()
    with path.open('rb') as stream:
        if stream.read(len(header)) != header:  # An editor that rewrites a PDF drops comments.
            return False
    try:
        with pikepdf.open(path) as document:
            if '/Prev' in document.trailer or len(document.pages) > page_count:
                return False  # `/Prev` marks an incremental update.
            for index, page in enumerate(document.pages):
                xobject: Any = page.Resources.XObject['/image']
                image = pikepdf.PdfImage(xobject).as_pil_image()
                pixels = transform(_render_source_page(source, index, image.size))
                if not _has_equal_pixels(np.asarray(image), pixels):
                    return False
    except (pikepdf.PikepdfError, pdfium.PdfiumError, AttributeError, LookupError, TypeError):
        return False
    return True
