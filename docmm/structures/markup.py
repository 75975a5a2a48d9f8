"""Parsing of HTML tables."""

import lxml.etree
import lxml.html

from docmm.errors import LabelError

from .table import Cell, check_grid_size


def find_table(markup: str) -> lxml.html.HtmlElement | None:
    """Find the first table in HTML.

    Args:
        markup: An HTML document or fragment.

    Returns:
        The first ``<table>`` element, or None if there is none.
    """
    parser = lxml.html.HTMLParser(remove_comments=True, encoding='utf-8')
    root = lxml.etree.fromstring(markup.encode('utf-8', 'replace') or b' ', parser)
    return None if root is None else next(root.iter('table'), None)


def parse_spans(element: lxml.html.HtmlElement) -> tuple[int, int]:
    """Parse the spans of a cell.

    Args:
        element: A ``<td>`` or ``<th>`` element.

    Returns:
        ``(rowspan, colspan)``. Both default to 1.

    Raises:
        LabelError: A span is not a positive integer.
    """
    rowspan = element.get('rowspan', '1')
    colspan = element.get('colspan', '1')
    if not all(span.strip().isdecimal() and int(span) > 0 for span in (rowspan, colspan)):
        raise LabelError(
            f'rowspan and colspan must be integers >= 1, got {rowspan!r} and {colspan!r}'
        )
    return int(rowspan), int(colspan)


def parse_html_cells(markup: str) -> list[Cell]:
    """Parse the first table in HTML, and assign grid indices as a browser does.

    Args:
        markup: An HTML document or fragment.

    Returns:
        The cells in document order, without boxes or inline tags.

    Raises:
        LabelError: There is no table, or a span is invalid.
        LimitExceededError: The grid is too large.
    """
    table = find_table(markup)
    if table is None:
        raise LabelError('there is no <table> element')
    row_elements = table.xpath('tr|*/tr')
    row_count = len(row_elements)
    cells = []
    is_header = True
    next_free_rows: dict[int, int] = {}  # By column: the first row that no rowspan covers.
    for row, row_element in enumerate(row_elements):
        cell_elements = row_element.xpath('td|th')
        tags = {element.tag for element in cell_elements}
        is_header &= row_element.getparent().tag == 'thead' or tags == {'th'}
        column = 0
        for element in cell_elements:
            while next_free_rows.get(column, 0) > row:
                column += 1
            rowspan, colspan = parse_spans(element)
            check_grid_size(row_count, column + colspan)
            rowspan = min(rowspan, row_count - row)
            text = ' '.join(element.text_content().split())
            cells.append(Cell(row, column, rowspan, colspan, None, text, is_header))
            next_free_rows.update(dict.fromkeys(range(column, column + colspan), row + rowspan))
            column += colspan
    return cells
