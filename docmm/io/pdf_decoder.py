"""Rendering of PDF pages with PDFium."""

import math
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, override

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from docmm.errors import DecodeError

from .page import MAX_PIXELS, PDFIUM_LOCK, Page, PageDecoder
from .pdf_geometry import align_scans, read_user_units

if TYPE_CHECKING:
    import pikepdf

_REDUCED_PIXELS = MAX_PIXELS // 2  # The size at which an oversized page is rendered.
_MAX_SIDE = 32_000  # pixels; OpenCV cannot warp an image with a side of 32,767


def _open_document(
    stream: IO[bytes], password: str | None
) -> tuple[pdfium.PdfDocument, str | None]:
    """Return the document, and ``password`` if it was needed."""
    # The empty password is first, because PDFium rejects a wrong one even if none is needed.
    for candidate in (None, password) if password else (None,):
        try:
            return pdfium.PdfDocument(stream, candidate), candidate
        except UnicodeEncodeError:
            break
        except pdfium.PdfiumError as error:
            if error.err_code == raw.FPDF_ERR_SECURITY:
                raise DecodeError('the PDF is encrypted by an unsupported method') from None
            if error.err_code != raw.FPDF_ERR_PASSWORD:
                raise DecodeError('the PDF is corrupt or truncated') from None
    cause = 'the password is wrong' if password else 'needs a password'
    raise DecodeError(f'the PDF is encrypted, and {cause}', option='password')


def _compute_size(inch_size: np.ndarray, dpi: float) -> tuple[int, int]:
    # Without rounding, 11 inches at 200 dpi would become 2,201 pixels.
    width, height = (max(math.ceil(round(side * dpi, 3)), 1) for side in inch_size)
    return width, height


def render_page(page: pdfium.PdfPage, size: tuple[int, int]) -> np.ndarray:
    """Render a page at an exact size. ``PdfPage.render`` has one scale for both axes.

    Args:
        page: An open page. The caller holds :data:`docmm.io.page.PDFIUM_LOCK`.
        size: The ``(width, height)`` in pixels.

    Returns:
        uint8 RGB of shape ``(height, width, 3)``.
    """
    width, height = size
    pixels = np.full((height, width, 3), 255, np.uint8)
    bitmap = raw.FPDFBitmap_CreateEx(*size, raw.FPDFBitmap_BGR, pixels.ctypes.data, 3 * width)
    if not bitmap:
        raise MemoryError
    try:
        arguments = bitmap, page, 0, 0, *size, 0, raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER
        raw.FPDF_RenderPageBitmap(*arguments)
        if page.formenv:
            raw.FPDF_FFLDraw(page.formenv, *arguments)
    finally:
        raw.FPDFBitmap_Destroy(bitmap)
    return pixels


def _has_corrupt_image(page: pdfium.PdfPage) -> bool:
    for image in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]):
        bitmap = raw.FPDFImageObj_GetBitmap(image)
        if not bitmap:
            return True
        raw.FPDFBitmap_Destroy(bitmap)
    return False


class PdfDecoder(PageDecoder):
    """Renders the pages of a PDF. Each method holds :data:`docmm.io.page.PDFIUM_LOCK`.

    Args:
        stream: The seekable content of the file.
        source: Its path or its bytes.
        dpi: The resolution at which pages are rendered.
        with_text_layer: Extract the embedded words.
        password: The user or owner password. It is ignored if the file needs none.

    Raises:
        DecodeError: The file is corrupt, or it is encrypted and ``password`` does not open it.
    """

    def __init__(
        self,
        stream: IO[bytes],
        source: Path | bytes,
        dpi: float,
        with_text_layer: bool,
        password: str | None,
    ) -> None:
        self._source = source
        self._dpi = dpi
        self._parsed_document: pikepdf.Pdf | None = None
        self._with_text_layer = with_text_layer
        with PDFIUM_LOCK:
            self._document, self._password = _open_document(stream, password)
        try:
            with PDFIUM_LOCK:
                self._document.init_forms()  # Required to render the values of form fields.
                self.page_count = len(self._document)
            self._user_units = read_user_units(source, self._password)
        except BaseException:
            self.close()  # The garbage collector would close it without the lock.
            raise

    def _check_blank_page(self, page: pdfium.PdfPage, index: int) -> None:
        """Raise ``DecodeError`` if the page is blank because PDFium skipped corrupt data."""
        if _has_corrupt_image(page):
            raise DecodeError('the page is corrupt: its image cannot be decoded')
        if raw.FPDFPage_CountObjects(page):
            return
        import pikepdf

        from .pdf_document import has_corrupt_content, open_pdf

        with suppress(pikepdf.PdfError, pikepdf.PasswordError):
            if self._parsed_document is None:
                self._parsed_document = open_pdf(self._source, self._password)
            if has_corrupt_content(self._parsed_document, index):
                raise DecodeError('the page is corrupt: its content cannot be decoded')

    def _decode_open_page(self, page: pdfium.PdfPage, index: int) -> Page:
        inch_size = np.multiply(page.get_size(), self._user_units.get(index, 1) / 72)
        if not (np.isfinite(inch_size).all() and inch_size.min() > 0):
            raise DecodeError('the page has no pixels: its media box or crop box is empty')
        width, height = _compute_size(inch_size, self._dpi)
        warnings = []
        if width * height > MAX_PIXELS or max(width, height) > _MAX_SIDE:
            dpi = min((_REDUCED_PIXELS / inch_size.prod()) ** 0.5, _MAX_SIDE / inch_size.max())
            size = _compute_size(inch_size, dpi)
            warnings.append(
                f'the page is too large at dpi={self._dpi:g} ({width}x{height} pixels), and was '
                f'rendered at {dpi:.3g} dpi; small text may be lost'
            )
        else:
            size = align_scans(page, (width, height))
        pixels = render_page(page, size)
        if pixels.min() == 255:
            self._check_blank_page(page, index)
        text_layer = []
        if self._with_text_layer:
            from .pdf_text import read_words

            text_layer = read_words(page, size, pixels)
        x_dpi, y_dpi = np.divide(size, inch_size).tolist()
        return Page(
            index, pixels, text_layer, (x_dpi, y_dpi), 'pdf', warnings, self._source, self._password
        )

    @override
    def decode_page(self, index: int) -> Page:
        try:
            with PDFIUM_LOCK, closing(self._document[index]) as page:
                return self._decode_open_page(page, index)
        except (pdfium.PdfiumError, np.linalg.LinAlgError):
            raise DecodeError('the page is corrupt') from None

    @override
    def close(self) -> None:
        with PDFIUM_LOCK:
            self._document.close()
        if self._parsed_document is not None:
            self._parsed_document.close()
