"""The scale of PDF pages: their user units, and the pixel grids of their scans."""

import ctypes
import mmap
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

_MAX_USER_UNIT = 75_000  # Acrobat's limit
_MAX_OBJECT_STREAM_BYTES = 16_000_000
_SEARCHED_OBJECT_COUNT = 8  # at each end of a content stream; a scan is under or over its text
_MAX_FORM_DEPTH = 2
_MIN_SCAN_SIDE = 200  # pixels
_SNAP_TOLERANCE = 1.0  # points; producers round the size of a page to whole points
_GRID_INSET = 0.02  # pixels


def _may_contain_user_unit(content: bytes | mmap.mmap) -> bool:
    """Search an unencrypted PDF and its object streams. False is certain, and True is not."""
    if content.find(b'/UserUnit') >= 0:
        return True
    for match in re.finditer(rb'/ObjStm\b', content):
        position = content.find(b'stream', match.end()) + len(b'stream')
        decompressor = zlib.decompressobj()
        objects = b''
        chunk = content[position : position + 16384].lstrip(b'\r\n ')
        while chunk and not decompressor.eof and len(objects) < _MAX_OBJECT_STREAM_BYTES:
            try:
                objects += decompressor.decompress(chunk)
            except zlib.error:
                return True
            position += 16384
            chunk = content[position : position + 16384]
        if not decompressor.eof or b'/UserUnit' in objects:
            return True
    return False


def read_user_units(source: Path | bytes, password: str | None) -> dict[int, float]:
    """Read each page's ``UserUnit``, for which PDFium has no API.

    Args:
        source: A PDF.
        password: Its password, if it needs one.

    Returns:
        The size of a unit in points, by zero-based page index, for the pages that specify one.
    """
    # Few files have the key, and importing pikepdf takes longer than rendering a page. The object
    # streams of an encrypted file fail to decompress, so pikepdf reads those.
    is_candidate = True
    if isinstance(source, bytes):
        is_candidate = _may_contain_user_unit(source)
    else:
        with (
            suppress(OSError),  # Some file systems do not support memory maps.
            source.open('rb') as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            is_candidate = _may_contain_user_unit(content)
    if not is_candidate:
        return {}
    import pikepdf

    from .pdf_document import open_pdf

    user_units = {}
    # PDFium has opened the file, and it tolerates some corruption that pikepdf does not.
    with (
        suppress(pikepdf.PdfError, pikepdf.PasswordError),
        open_pdf(source, password) as document,
    ):
        for index, page in enumerate(document.pages):
            with suppress(TypeError, ValueError, NotImplementedError):
                user_unit = float(page.obj.get('/UserUnit', 0))
                if 0 < user_unit <= _MAX_USER_UNIT:
                    user_units[index] = user_unit
    return user_units


def _get_object_matrix(page_object: Any) -> np.ndarray:
    """Return the 3x3 matrix from an object's space to that of its parent."""
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(page_object, matrix)
    return np.array([[matrix.a, matrix.c, matrix.e], [matrix.b, matrix.d, matrix.f], [0, 0, 1]])


def _iter_images(parent: Any, matrix: np.ndarray, depth: int) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield the first and last images of a page or form, each with the matrix of its parent."""
    count = (raw.FPDFFormObj_CountObjects if depth else raw.FPDFPage_CountObjects)(parent)
    get_object = raw.FPDFFormObj_GetObject if depth else raw.FPDFPage_GetObject
    indices = range(count)
    for index in sorted({*indices[:_SEARCHED_OBJECT_COUNT], *indices[-_SEARCHED_OBJECT_COUNT:]}):
        child = get_object(parent, index)
        object_type = raw.FPDFPageObj_GetType(child)
        if object_type == raw.FPDF_PAGEOBJ_IMAGE:
            yield child, matrix
        elif object_type == raw.FPDF_PAGEOBJ_FORM and depth < _MAX_FORM_DEPTH:
            yield from _iter_images(child, matrix @ _get_object_matrix(child), depth + 1)


def _compute_page_matrix(page: pdfium.PdfPage) -> np.ndarray:
    """Return the 3x3 matrix from PDF space to the unit square of the displayed page."""
    corners = [(0, 0, 1), (1, 0, 1), (0, 1, 1)]
    pdf_corners = []
    for corner in corners:
        x = ctypes.c_double()
        y = ctypes.c_double()
        raw.FPDF_DeviceToPage(page, 0, 0, 1, 1, 0, *corner[:2], x, y)
        pdf_corners.append((x.value, y.value, 1))
    return np.linalg.solve(pdf_corners, corners).T


def align_scans(page: pdfium.PdfPage, size: tuple[int, int]) -> tuple[int, int]:
    """Move scans onto the pixel grid, if they have about the resolution of the rendering.

    PDFium would resample such an image by a pixel or two, which blurs it. Only the open page
    changes, and not the file.

    Args:
        page: An open page.
        size: The ``(width, height)`` in pixels at the requested resolution.

    Returns:
        The size at which to render: that of a scan that fills the page, or else ``size``.
    """
    tolerance = max(_SNAP_TOLERANCE * size[0] / page.get_width(), 2)  # pixels
    scans = []
    for image, parent_matrix in _iter_images(page, _compute_page_matrix(page), 0):
        width = ctypes.c_uint()
        height = ctypes.c_uint()
        raw.FPDFImageObj_GetImagePixelSize(image, width, height)
        if min(width.value, height.value) < _MIN_SCAN_SIDE:
            continue
        matrix = parent_matrix @ _get_object_matrix(image)
        axes = np.diag(size) @ matrix[:2, :2]  # The columns are the image's edges, in pixels.
        exact_axes = np.rint(axes / (width.value, height.value)).clip(-1, 1)
        exact_axes *= (width.value, height.value)
        is_axis_aligned = (np.count_nonzero(exact_axes, axis=1) == 1).all()
        if (
            is_axis_aligned
            and np.linalg.det(exact_axes)
            and abs(axes - exact_axes).max() <= tolerance
        ):
            scans.append((image, parent_matrix, matrix, exact_axes))
    for _, _, _, exact_axes in scans:
        extent = abs(exact_axes).sum(1)
        if abs(extent - size).max() <= tolerance:
            size = int(extent[0]), int(extent[1])
            break
    for image, parent_matrix, matrix, exact_axes in scans:
        extent = abs(exact_axes).sum(1)
        center = (matrix @ (0.5, 0.5, 1))[:2] * size
        corner = np.rint(center - extent / 2)
        corner[(extent == size) & (abs(corner) <= tolerance)] = 0
        # PDFium rounds the bounds outward, so they must lie strictly inside the grid lines.
        axes = exact_axes - np.sign(exact_axes) * 2 * _GRID_INSET
        matrix[:2] = np.column_stack([axes, corner + (extent - axes.sum(1)) / 2])
        matrix[:2] /= np.reshape(size, (2, 1))
        coefficients = np.linalg.solve(parent_matrix, matrix)[:2].T.ravel()
        raw.FPDFPageObj_SetMatrix(image, raw.FS_MATRIX(*coefficients))
    return size
