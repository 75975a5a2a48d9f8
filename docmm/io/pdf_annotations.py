"""Removal of the text watermarks that a PDF page has as annotations."""

import ctypes
from collections.abc import Iterator

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

_SUBTYPES = (raw.FPDF_ANNOT_WATERMARK, raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_FREETEXT)
_MIN_LARGE_FONT_SIZE = 26  # points


def _iter_leaf_objects(
    handles: list[raw.FPDF_PAGEOBJECT], parent_matrix: np.ndarray
) -> Iterator[tuple[raw.FPDF_PAGEOBJECT, np.ndarray]]:
    """Yield each object other than a form, with the 2x2 linear part of its matrix."""
    for handle in handles:
        values = raw.FS_MATRIX()
        raw.FPDFPageObj_GetMatrix(handle, values)
        matrix = parent_matrix @ [(values.a, values.c), (values.b, values.d)]
        if raw.FPDFPageObj_GetType(handle) == raw.FPDF_PAGEOBJ_FORM:
            indices = range(raw.FPDFFormObj_CountObjects(handle))
            children = [raw.FPDFFormObj_GetObject(handle, index) for index in indices]
            yield from _iter_leaf_objects(children, matrix)
        else:
            yield handle, matrix


def _is_watermark(annotation: raw.FPDF_ANNOTATION) -> bool:
    """Test whether an annotation is a text watermark.

    One that also draws a path or an image never is, because it may cover redacted content.
    """
    subtype = raw.FPDFAnnot_GetSubtype(annotation)
    if subtype not in _SUBTYPES:
        return False
    indices = range(raw.FPDFAnnot_GetObjectCount(annotation))
    handles = [raw.FPDFAnnot_GetObject(annotation, index) for index in indices]
    for handle, matrix in _iter_leaf_objects(handles, np.eye(2)):
        if raw.FPDFPageObj_GetType(handle) != raw.FPDF_PAGEOBJ_TEXT:
            return False
        font_size = ctypes.c_float()
        raw.FPDFTextObj_GetFontSize(handle, font_size)
        red, green, blue, alpha = (ctypes.c_uint(255) for _ in range(4))
        raw.FPDFPageObj_GetFillColor(handle, red, green, blue, alpha)
        contrast = (255 - min(red.value, green.value, blue.value)) * alpha.value / 255
        is_large = font_size.value * abs(np.linalg.det(matrix)) ** 0.5 > _MIN_LARGE_FONT_SIZE
        is_diagonal = np.abs(matrix[:, 0]).min() > 0.17 * np.linalg.norm(matrix[:, 0])
        is_faint = 0 < contrast < 185
        if subtype != raw.FPDF_ANNOT_WATERMARK and sum([is_large, is_diagonal, is_faint]) < 2:
            return False
    return bool(handles)


def hide_watermark_annotations(page: pdfium.PdfPage) -> bool:
    """Set the hidden flag of each annotation that is a text watermark.

    Args:
        page: An open page. Only the open document changes, and not the file.

    Returns:
        Whether the page has such an annotation.
    """
    has_watermark = False
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            if _is_watermark(annotation):
                raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)
                has_watermark = True
        finally:
            raw.FPDFPage_CloseAnnot(annotation)
    return has_watermark
