"""Decoding of images and PDFs into upright 8-bit RGB pages."""

import io
import os
from collections.abc import Container, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from docmm.errors import DecodeError, InputError, UnsupportedFormatError

from .files import to_input_error
from .image_decoder import ImageDecoder, decode_pil_image
from .page import MAX_PIXELS, PDFIUM_LOCK, Page, PageDecoder
from .page_errors import PageErrors, translate_resource_errors

__all__ = ['MAX_PIXELS', 'PDFIUM_LOCK', 'SUFFIXES', 'Page', 'Source', 'read_image', 'read_pages']

type Source = str | os.PathLike | bytes | np.ndarray | Image.Image
"""A path, a file's bytes, a PIL image, or an OpenCV array (grayscale, BGR or BGRA)."""

SUFFIXES = (
    *('.avif', '.bmp', '.gif', '.pdf', '.png', '.apng', '.tif', '.tiff', '.webp'),
    *('.heic', '.heif', '.hif'),
    *('.jpeg', '.jpg', '.jfif', '.jpe'),
    *('.jp2', '.j2k', '.j2c', '.jpf', '.jpx'),
    *('.pbm', '.pgm', '.pnm', '.ppm'),
)
"""The suffixes of the files that are read from a directory. The content determines the format."""

# Either kind of file may contain a PDF's signature. Each entry is `(offset, bytes)`.
_IMAGE_SIGNATURES = (
    *((0, prefix) for prefix in (b'BM', b'\xff\xd8\xff', b'\x89PNG', b'II', b'MM', b'RIFF')),
    *((0, prefix) for prefix in (b'GIF8', b'\xff\x4f\xff\x51')),
    *((0, b'P%d' % number) for number in range(1, 7)),
    (4, b'ftyp'),
    (4, b'jP  '),
)
_ARCHIVE_SIGNATURES = {
    'ZIP': (0, b'PK\x03\x04'),
    'tar': (257, b'ustar'),
    'gzip': (0, b'\x1f\x8b'),
    'xz': (0, b'\xfd7zXZ'),
    'Zstandard': (0, b'\x28\xb5\x2f\xfd'),
    '7z': (0, b'7z\xbc\xaf'),
    'RAR': (0, b'Rar!'),
}


def _to_pil_image(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype != np.uint8 or (array.ndim != 2 and array.shape[2:] not in ((3,), (4,))):
        raise UnsupportedFormatError(
            f'an array must be uint8 grayscale, BGR or BGRA, got {array.dtype} of shape '
            f'{array.shape}'
        )
    if array.ndim == 3:
        array = array[..., [2, 1, 0, 3][: array.shape[2]]]
    return Image.fromarray(array)


def _is_pdf(header: bytes) -> bool:
    """Classify a file by its first 1,024 bytes. Raise ``InputError`` if it can have no pages."""
    if not header:
        raise DecodeError('the file is empty')
    if header.startswith(b'%PDF-'):
        return True
    if any(header.startswith(signature, offset) for offset, signature in _IMAGE_SIGNATURES):
        return False
    for name, (offset, signature) in _ARCHIVE_SIGNATURES.items():
        if header.startswith(signature, offset):
            raise UnsupportedFormatError(f'a {name} archive, not an image or a PDF')
    return b'%PDF-' in header  # Readers accept other bytes before the signature.


def _open_decoder(
    stream: IO[bytes], source: Path | bytes, dpi: float, with_text_layer: bool, password: str | None
) -> PageDecoder:
    header = stream.read(1024)
    stream.seek(0)
    if not _is_pdf(header):
        return ImageDecoder(stream)
    from .pdf_decoder import PdfDecoder

    return PdfDecoder(stream, source, dpi, with_text_layer, password)


def _iter_decoded_pages(decoder: PageDecoder, indices: Container[int] | None) -> Iterator[Page]:
    errors = PageErrors()
    has_results = False
    for index in range(decoder.page_count):
        if indices is not None and index not in indices:
            continue
        try:
            with translate_resource_errors():
                page = decoder.decode_page(index)
        except InputError as error:
            errors.add(error, index if decoder.page_count > 1 else None)
        else:
            has_results = True
            yield page
    if decoder.truncation_error:
        errors.add(decoder.truncation_error, None)
    errors.raise_errors(has_results)


def read_pages(
    source: Source,
    dpi: float = 200,
    pages: Container[int] | None = None,
    with_text_layer: bool = False,
    password: str | None = None,
) -> Iterator[Page]:
    """Decode pages lazily, so that memory use is independent of the page count.

    Calls on different threads are safe.

    Args:
        source: An image or a PDF.
        dpi: The resolution at which a PDF is rendered. Images are not resampled.
        pages: The zero-based page indices to read. None selects all pages.
        with_text_layer: Extract the embedded words of PDF pages.
        password: The password of an encrypted PDF. Other sources ignore it.

    Yields:
        The selected pages, in order.

    Raises:
        InputError: The source cannot be read. The message omits its name.
        PartialResultError: Some pages cannot be decoded. It follows all the other pages.
    """
    if isinstance(source, np.ndarray):
        source = _to_pil_image(source)
    if isinstance(source, Image.Image):
        if pages is None or 0 in pages:
            with translate_resource_errors():
                page = decode_pil_image(source)
            yield page
        return
    file = source if isinstance(source, bytes) else Path(source).absolute()
    try:
        stream = io.BytesIO(file) if isinstance(file, bytes) else file.open('rb')
    except OSError as error:
        raise to_input_error(error) from None
    with stream:
        with translate_resource_errors():
            decoder = _open_decoder(stream, file, dpi, with_text_layer, password)
        with closing(decoder):
            yield from _iter_decoded_pages(decoder, pages)


def read_image(source: Source) -> np.ndarray:
    """Decode a single-page source.

    Args:
        source: An image or a PDF with exactly one page.

    Returns:
        uint8 RGB of shape ``(height, width, 3)``.

    Raises:
        InputError: The source cannot be read, or its page count is not 1.
    """
    pages = read_pages(source)
    first_page = next(pages, None)
    if first_page is None or next(pages, None) is not None:
        actual = 'none' if first_page is None else 'several'
        raise UnsupportedFormatError(f'expected an image with exactly one page, got {actual}')
    return first_page.image
