"""Tables as HTML, CSV, Markdown, XLSX and DOCX. Cell text is escaped in every format."""

import csv
import html
import io
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from docmm.errors import LimitExceededError
from docmm.structures import Table
from docmm.structures.results import PageResult

from .base import Exporter

type Tables = Mapping[str, Table]
"""Tables by title."""

# For `str.translate`. XML forbids these characters, and a terminal interprets some of them.
VISIBLE_CONTROL_CHARACTERS = {
    code: 0x2400 + code for code in range(32) if chr(code) not in '\t\n'
} | {127: 0x2421}
VISIBLE_CONTROL_CHARACTERS |= dict.fromkeys([*range(0xD800, 0xE000), 0xFFFE, 0xFFFF], 0xFFFD)
_MAX_XLSX_CELL_LENGTH = 32767  # UTF-16 code units, after unescaping
# Matches no function call, cell reference or operation on two numbers. `$` is any currency sign.
_SIGNED_VALUE_PATTERN = re.compile(
    r"""
    [+-][-+.\s]* | \+/- | -\s?[$%]                  # A placeholder.
    | (?:\+/-|[+-]) \s? (?:(?:[A-Z]{1,2}\$(?=\d+[.,]\d)|\$|[A-Z]{3}(?=\s))\s?)?  # Sign, currency.
      [.,]?\d (?:[\d.,'’]|\s(?=\d))*+               # Digits and their separators.
      (?:[eE][+-]?\d+)?                             # An exponent.
      (?:\s?(?:[%‰$]|°?[^\W\d_]{1,8}\.?|°))?        # A unit.
      [*†‡]*                                        # Footnote or significance marks.
      (?:\s(?:\([+-]?[\d.,]+%?\)|±\s?[\d.,]+%?))?   # An uncertainty.
    | \+\d{1,3} \s (?:\(\d+\)\s?)? \d+ (?:[\s.-]\d+)*  # A telephone number.
    """,
    re.VERBOSE,
)


def _replace_control_characters(table: Table) -> Table:
    return replace(
        table,
        cells=[
            replace(cell, text=cell.text.translate(VISIBLE_CONTROL_CHARACTERS))
            for cell in table.cells
        ],
    )


def _to_text_rows(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    """Flatten spans: a merged cell's text is in its top left slot, and the others are empty."""
    height, width = table.shape
    rows = [[''] * width for _ in range(height)]
    for cell in _replace_control_characters(table).cells:
        rows[cell.row][cell.column] = escape(cell.text)
    return rows


def to_html(tables: Tables) -> bytes:
    """Render tables as an HTML document.

    Args:
        tables: The tables by title.

    Returns:
        The content of the file.
    """
    style = 'table{border-collapse:collapse}td{border:1px solid #999;padding:2px 8px}'
    style += 'thead{font-weight:bold}'
    body = ''.join(
        f'<h2>{html.escape(title)}</h2>\n{_replace_control_characters(table).to_html()}\n'
        for title, table in tables.items()
    )
    head = f'<head><meta charset="utf-8"><title>Tables</title><style>{style}</style></head>'
    return f'<!DOCTYPE html>\n<html>{head}<body>\n{body}</body></html>\n'.encode()


def _is_signed_value(text: str) -> bool:
    """Test whether ``text`` is an amount, a telephone number or a placeholder such as a dash."""
    text = ''.join('$' if unicodedata.category(char) == 'Sc' else char for char in text)
    return bool(_SIGNED_VALUE_PATTERN.fullmatch(text))


def _escape_csv_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    stripped = text.strip()
    is_formula = stripped.startswith(('=', '+', '-', '@')) and not _is_signed_value(stripped)
    return f"'{text}" if is_formula else text


def to_csv(table: Table) -> bytes:
    """Render one table as CSV.

    Args:
        table: The table.

    Returns:
        UTF-8 with a byte-order mark, which Excel needs to detect the encoding.
    """
    stream = io.StringIO()
    csv.writer(stream).writerows(_to_text_rows(table, _escape_csv_formula))
    return stream.getvalue().encode('utf-8-sig')


def _escape_markdown(text: str) -> str:
    return re.sub(r'([\\`*_\[\]<>|&~$])', r'\\\1', text).replace('\n', '<br>')


def to_markdown(tables: Tables) -> bytes:
    """Render tables as Markdown, whose header row is empty for a table without a header.

    Args:
        tables: The tables by title.

    Returns:
        The content of the file.
    """
    parts = []
    for title, table in tables.items():
        rows = _to_text_rows(table, _escape_markdown)
        width = table.shape[1]
        head = rows.pop(0) if table.header_row_count else [''] * width
        lines = (f'| {" | ".join(row)} |\n' for row in (head, ['---'] * width, *rows))
        parts.append(f'## {title}\n\n{"".join(lines)}')
    return '\n'.join(parts).encode()


def _serialize_document(document: Any) -> bytes:
    stream = io.BytesIO()
    document.save(stream)
    return stream.getvalue()


def to_xlsx(tables: Tables) -> bytes:
    """Render tables as a workbook, with one sheet for each.

    Args:
        tables: The tables by title.

    Returns:
        The content of the file.
    """
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.cell_range import CellRange

    workbook = Workbook()
    bold_font = Font(bold=True)
    alignment = Alignment(vertical='top', wrap_text=True)
    workbook.remove(workbook.active)
    for title, table in (tables or {'No tables': Table()}).items():
        sheet = workbook.create_sheet(title)
        widths = [8] * table.shape[1]
        for cell in _replace_control_characters(table).cells:
            length = len(cell.text.encode('utf-16-le')) // 2
            if length > _MAX_XLSX_CELL_LENGTH:
                raise LimitExceededError(
                    f'{title}: a cell has {length:,} characters, above the XLSX limit of '
                    f'{_MAX_XLSX_CELL_LENGTH:,}'
                )
            # Excel reads _x0041_ as "A" unless its underscore is escaped in the same way.
            text = re.sub(r'_(?=x[0-9A-Fa-f]{4}_)', '_x005F_', cell.text)
            target = sheet.cell(cell.row + 1, cell.column + 1)
            target.number_format = '@'
            target.alignment = alignment
            if text:
                # The `value` setter would truncate the escaped text to the limit.
                target._value = text
                target.data_type = 's'
            if cell.header:
                target.font = bold_font
            if cell.rowspan * cell.colspan > 1:
                rows, columns = cell.slots
                cell_range = CellRange(
                    None, columns.start + 1, rows.start + 1, columns.stop, rows.stop
                )
                sheet.merge_cells(cell_range.coord)
            if cell.colspan == 1:
                widths[cell.column] = max(widths[cell.column], min(len(text) + 2, 50))
        for column, width in enumerate(widths, 1):
            sheet.column_dimensions[get_column_letter(column)].width = width
    return _serialize_document(workbook)


def to_docx(tables: Tables) -> bytes:
    """Render tables as a Word document.

    Args:
        tables: The tables by title.

    Returns:
        The content of the file.
    """
    import docx
    from docx.oxml import OxmlElement
    from docx.table import _Cell

    document = docx.Document()
    for title, table in tables.items():
        document.add_heading(title, 2)
        target = document.add_table(*table.shape, style='Table Grid')
        # python-docx rereads the whole grid for each cell and merge, so work on the rows' elements.
        lines = target._tbl.tr_lst
        slots = [line.tc_lst for line in lines]
        for line in lines[: table.header_row_count]:
            line.get_or_add_trPr().append(OxmlElement('w:tblHeader'))
        for cell in _replace_control_characters(table).cells:
            paragraph = _Cell(slots[cell.row][cell.column], target).paragraphs[0]
            paragraph.add_run(cell.text).bold = cell.header or None
            for row in range(cell.row, cell.row + cell.rowspan):
                first_slot, *covered_slots = slots[row][cell.slots[1]]
                for element in covered_slots:
                    lines[row].remove(element)
                first_slot.grid_span = cell.colspan
                first_slot.width *= cell.colspan
                if cell.rowspan > 1:
                    first_slot.vMerge = 'restart' if row == cell.row else 'continue'
    return _serialize_document(document)


def _get_titled_tables(results: Sequence[PageResult[list[Table]]]) -> dict[str, Table]:
    tables = [(result.index, table) for result in results for table in result.content]
    return {
        f'Table {number}, page {page_index + 1}': table
        for number, (page_index, table) in enumerate(tables, 1)
    }


def _export_csv(results: Sequence[PageResult[list[Table]]]) -> dict[str, bytes]:
    tables = _get_titled_tables(results).values()
    return {f'.table{number}.csv': to_csv(table) for number, table in enumerate(tables, 1)}


def _make_exporter(suffix: str, render: Callable[[Tables], bytes]) -> Exporter[list[Table]]:
    return lambda results: {suffix: render(_get_titled_tables(results))}


TABLE_EXPORTERS: dict[str, Exporter[list[Table]]] = {
    'csv': _export_csv,
    'html': _make_exporter('.html', to_html),
    'xlsx': _make_exporter('.xlsx', to_xlsx),
    'docx': _make_exporter('.docx', to_docx),
    'md': _make_exporter('.md', to_markdown),
}
