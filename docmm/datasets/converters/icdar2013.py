"""Converter of the ICDAR 2013 table competition: PDFs with a region file and a structure file."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import pypdfium2 as pdfium

from docmm.datasets.build import Entry
from docmm.errors import InputError, LabelError
from docmm.io.pages import PDFIUM_LOCK, read_pages
from docmm.io.samples import encode_sample
from docmm.io.text_files import read_xml
from docmm.structures import Box, Cell, Table
from docmm.structures.labels import Sample, TableLabel
from docmm.structures.word import compute_enclosing_box

_PIXELS_PER_POINT = 2
_DPI = 72 * _PIXELS_PER_POINT
_CROP_MARGIN = 16  # In pixels around the table's text; enough to include its outer borders.


def _parse_box(parent: Element, page_height: float) -> Box:
    """Return an element's box in pixels. The XML is in points, with y upward from the bottom."""
    attributes = next(parent.iter('bounding-box'), Element('')).attrib
    try:
        x1, y1, x2, y2 = (
            float(attributes[name]) * _PIXELS_PER_POINT for name in ('x1', 'y1', 'x2', 'y2')
        )
    except ValueError:
        raise LabelError(f'bounding-box: expected four numbers, got {attributes}') from None
    return min(x1, x2), page_height - max(y1, y2), max(x1, x2), page_height - min(y1, y2)


def _parse_cell(element: Element, page_height: float) -> Cell:
    row = int(element.attrib['start-row'])
    column = int(element.attrib['start-col'])
    rowspan = int(element.get('end-row', row)) - row + 1
    colspan = int(element.get('end-col', column)) - column + 1
    text = ' '.join(element.findtext('content', '').split())
    bbox = _parse_box(element, page_height) if text else None
    return Cell(row, column, rowspan, colspan, bbox, text)


def _load_table(pdf_path: Path, region: Element, name: str) -> Sample:
    page_index = int(region.attrib['page']) - 1
    pages = list(read_pages(pdf_path, _DPI, [page_index]))
    if not pages:
        raise LabelError(f'page: {pdf_path.name} has no page {page_index + 1}')
    image = pages[0].image
    with PDFIUM_LOCK, closing(pdfium.PdfDocument(pdf_path)) as document:
        # On a rotated page, cell boxes are relative to the height of the unrotated page.
        is_transposed = document[page_index].get_rotation() // 90 % 2
    page_height = image.shape[1] if is_transposed else image.shape[0]
    cells = [_parse_cell(element, page_height) for element in region.iter('cell')]
    table = Table(cells).remove_empty_bands()

    boxes = [cell.bbox for cell in table.cells]
    x1, y1, x2, y2 = compute_enclosing_box(filter(None, boxes)) or (0, 0, 0, 0)
    left = max(0, int(x1) - _CROP_MARGIN)
    top = max(0, int(y1) - _CROP_MARGIN)
    crop = image[top : int(y2) + _CROP_MARGIN, left : int(x2) + _CROP_MARGIN]
    table = table.replace_boxes(
        box and (box[0] - left, box[1] - top, box[2] - left, box[3] - top) for box in boxes
    )
    label = TableLabel(Table.from_cells(table.cells), has_header_labels=False)
    return encode_sample(name, crop, label.to_dict())


def _load_page(pdf_path: Path, page_index: int, regions: list[Element]) -> Sample:
    (page,) = read_pages(pdf_path, _DPI, [page_index])
    tables = [
        {'bbox': list(_parse_box(region, len(page.image))), 'rotated': False}
        for region in regions
        if int(region.attrib['page']) == page_index + 1
    ]
    return encode_sample(f'{pdf_path.stem}_page{page_index + 1}', page.image, {'tables': tables})


def _iter_table_entries(pdf_path: Path, regions: list[Element]) -> Iterator[Entry]:
    for region_number, region in enumerate(regions, 1):
        name = f'{pdf_path.stem}_region{region_number}'
        yield Entry(name, partial(_load_table, pdf_path, region, name), pdf_path.stem)


def _iter_page_entries(pdf_path: Path, regions: list[Element]) -> Iterator[Entry]:
    page_indices = [page.index for page in read_pages(pdf_path, dpi=1)]
    page_numbers = {str(index + 1) for index in page_indices}
    for region in regions:
        page_number = region.get('page', '').strip()
        if page_number not in page_numbers:
            raise LabelError(
                f'region.page: expected a number in [1, {len(page_indices)}], '
                f'got {page_number!r:.20}'
            )
    for index in page_indices:
        load = partial(_load_page, pdf_path, index, regions)
        yield Entry(f'{pdf_path.name} page {index + 1}', load, pdf_path.stem)


def iter_icdar2013_entries(labels: Path, images: Path | None, label_suffix: str) -> Iterator[Entry]:
    """Iterate over the tables or pages of ICDAR 2013.

    A table with several regions yields one sample per region. Alternative labels (``-b``) have no
    PDF with their name, so they are skipped.

    Args:
        labels: The directory of the XML files, and of the PDFs unless ``images`` is given.
        images: The directory of the PDFs, or None.
        label_suffix: ``str`` for table structure, or ``reg`` for table detection.

    Yields:
        One entry for each region (``str``) or page (``reg``), grouped by PDF.
    """
    iter_entries = _iter_table_entries if label_suffix == 'str' else _iter_page_entries
    for pdf_path in sorted((images or labels).rglob('*.pdf')):
        label_directory = labels if images else pdf_path.parent
        try:
            root = read_xml(label_directory / f'{pdf_path.stem}-{label_suffix}.xml')
            yield from iter_entries(pdf_path, list(root.iter('region')))
        except (InputError, OSError) as error:
            yield Entry.from_error(pdf_path.name, error)
