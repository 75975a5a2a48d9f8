"""Converter of docmm's ``jsonl`` format, which has one line for each table image."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docmm.datasets.build import Entry
from docmm.datasets.converters.common import iter_record_entries, read_named_sample
from docmm.datasets.validation.common import validate_boxed_items
from docmm.datasets.validation.keys import check_record_keys
from docmm.datasets.validation.table import validate_cells
from docmm.errors import LabelError
from docmm.io.files import add_error_context
from docmm.structures import Cell, Table, Word
from docmm.structures.labels import Sample, TableLabel
from docmm.structures.markup import parse_html_cells


def _normalize_dataframe_value(value: Any) -> Any:
    """Revert the effects of a data frame export: 2.0 for 2, and null for an absent key."""
    if isinstance(value, list):
        return [_normalize_dataframe_value(item) for item in value]
    if isinstance(value, dict):
        return {
            key: _normalize_dataframe_value(item) for key, item in value.items() if item is not None
        }
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _normalize_text(text: str) -> str:
    """Convert to NFC, and collapse whitespace as in the cells of ``html`` and of predictions."""
    return ' '.join(unicodedata.normalize('NFC', text).split())


def _load_jsonl_record(record: dict[str, Any], image_directory: Path) -> Sample:
    check_record_keys(record, ('image', 'cells', 'html'), {'words': ('bbox', 'text')})
    sample = read_named_sample(record, 'image', image_directory)
    image_size = (sample.width, sample.height)
    markup = record.get('html')
    if not isinstance(markup, str | None):
        raise LabelError(f'html: expected a string, got {markup!r:.40}')
    with add_error_context('html'):
        html_cells = parse_html_cells(markup) if markup else []
    is_test_only = bool(markup) and record.get('cells') is None  # HTML has no boxes to train on.
    if is_test_only:
        cells = [vars(cell) for cell in html_cells]
    else:
        cells = _normalize_dataframe_value(record['cells'])
    words = record.get('words') or []
    errors = validate_cells(cells, image_size)
    errors += validate_boxed_items(words, 'words', 'text', str, image_size)
    if errors:
        raise LabelError('\n'.join(errors))

    table = Table([Cell(**cell) for cell in cells])
    for cell in table.cells:
        cell.text = _normalize_text(cell.text)
    if cells and all(cell.row > 0 and cell.column > 0 for cell in table.cells):
        raise LabelError('cells: none is in row 0 or column 0; indices must be zero-based')
    if cells and not is_test_only and not any(cell.bbox for cell in table.cells):
        raise LabelError('cells: none has a bbox; for a test-only record, use html instead')
    if is_test_only:
        has_header_labels = table.header_row_count > 0
    else:
        has_header_labels = any('header' in cell for cell in cells)
    words = [Word.from_box(word['bbox'], _normalize_text(word['text'])) for word in words]
    label = TableLabel(Table.from_cells(table.cells), words, markup, has_header_labels)
    sample.label = label.to_dict()
    return sample


def iter_jsonl_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over labels in docmm's ``jsonl`` format.

    Args:
        labels: A JSON Lines file.
        images: The image directory. Defaults to the directory of ``labels``.

    Returns:
        One entry for each record.
    """
    return iter_record_entries(labels, images or labels.parent, _load_jsonl_record)
