"""Extraction of the values of PDF form fields."""

import ctypes

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from docmm.structures import Word
from docmm.structures.word import to_box

from .pdf_glyphs import map_rectangles

_HIDDEN_FLAGS = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD_FLAG = 1 << 13


def _read_field(form: pdfium.PdfFormEnv, widget: raw.FPDF_ANNOTATION) -> tuple[str, float]:
    """Return a field's text, and a score of 0 if the page may display it differently."""
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return '☑' if raw.FPDFAnnot_IsChecked(form, widget) else '☐', 1.0
    if kind not in (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX):
        return '', 1.0
    if raw.FPDFAnnot_GetFormFieldFlags(form, widget) & _PASSWORD_FLAG:
        return '', 1.0
    arguments: tuple[object, ...] = (form, widget)
    get_text = raw.FPDFAnnot_GetFormFieldValue
    for index in range(raw.FPDFAnnot_GetOptionCount(form, widget)):
        if raw.FPDFAnnot_IsOptionSelected(form, widget, index):  # The value is the export value.
            arguments = (form, widget, index)
            get_text = raw.FPDFAnnot_GetOptionLabel
    byte_count = get_text(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (byte_count // 2))()
    get_text(*arguments, buffer, byte_count)
    text = ' '.join(bytes(buffer)[:-2].decode('utf-16-le', 'replace').split())
    script_length = raw.FPDFAnnot_GetFormAdditionalActionJavaScript(
        form, widget, raw.FPDF_ANNOT_AACTION_FORMAT, None, 0
    )
    return text, float(script_length <= 2)


def read_form_words(page: pdfium.PdfPage, matrix: np.ndarray) -> list[Word]:
    """Read the text fields, combo boxes, check boxes and radio buttons of a page.

    Args:
        page: An open page of a document whose forms are initialized.
        matrix: The 2x3 matrix from PDF space to pixels.

    Returns:
        One word for each field that has a value and is not flagged as hidden.
    """
    words = []
    for index in range(raw.FPDFPage_GetAnnotCount(page) if page.formenv else 0):
        widget = raw.FPDFPage_GetAnnot(page, index)
        try:
            is_widget = raw.FPDFAnnot_GetSubtype(widget) == raw.FPDF_ANNOT_WIDGET
            if not is_widget or raw.FPDFAnnot_GetFlags(widget) & _HIDDEN_FLAGS:
                continue
            text, score = _read_field(page.formenv, widget)
            rectangle = raw.FS_RECTF()
            if text and raw.FPDFAnnot_GetRect(widget, rectangle):
                corners = np.frombuffer(rectangle, np.float32)
                x1, y1, x2, y2 = to_box(map_rectangles(corners, matrix)[0])
                words.append(Word((x1, y1, x2, y1, x2, y2, x1, y2), text, score, source='form'))
        finally:
            raw.FPDFPage_CloseAnnot(widget)
    return words
