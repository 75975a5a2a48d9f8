"""Converter of PubTables-1M: PASCAL VOC boxes of rows, columns and spans, and word files."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from docmm.datasets.build import Entry
from docmm.datasets.converters.common import get_article_id, read_image_sample
from docmm.errors import LabelError
from docmm.io.text_files import read_json, read_xml
from docmm.structures import Box, Cell, Table, Word
from docmm.structures.cell_text import group_words_by_cell
from docmm.structures.labels import Sample, TableLabel
from docmm.structures.word import compute_enclosing_box, to_box


def _find_covered_bands(bands: np.ndarray, start: float, stop: float) -> list[int]:
    """Return the indices of the ``(n, 2)`` intervals that are at least half in [start, stop]."""
    overlaps = np.minimum(bands[:, 1], stop) - np.maximum(bands[:, 0], start)
    return np.flatnonzero(overlaps >= (bands[:, 1] - bands[:, 0]) / 2).tolist()


def _build_grid(boxes_by_class: dict[str, list[Box]]) -> Table:
    """Build a table without text, in which the box of a cell is its whole region."""
    rows = np.array(sorted(box[1::2] for box in boxes_by_class['table row']))
    columns = np.array(sorted(box[0::2] for box in boxes_by_class['table column']))
    if not len(rows) or not len(columns):
        raise LabelError(
            'object: expected at least one table row and one table column, '
            f'got {len(rows)} and {len(columns)}'
        )
    is_occupied = np.zeros((len(rows), len(columns)), bool)
    cells = []
    for class_name in ('table spanning cell', 'table projected row header'):
        for x1, y1, x2, y2 in boxes_by_class[class_name]:
            row_indices = _find_covered_bands(rows, y1, y2)
            column_indices = _find_covered_bands(columns, x1, x2)
            if not row_indices or not column_indices:
                continue
            if not is_occupied[np.ix_(row_indices, column_indices)].any():
                cell = Cell(
                    row_indices[0], column_indices[0], len(row_indices), len(column_indices)
                )
                is_occupied[cell.slots] = True
                cells.append(cell)
    cells += [Cell(row, column) for row, column in np.argwhere(~is_occupied).tolist()]

    header_row_indices: set[int] = set()
    for _, y1, _, y2 in boxes_by_class['table column header']:
        header_row_indices.update(_find_covered_bands(rows, y1, y2))
    for cell in cells:
        row_slice, column_slice = cell.slots
        y_ranges = rows[row_slice]
        x_ranges = columns[column_slice]
        cell.bbox = (x_ranges[0, 0], y_ranges[0, 0], x_ranges[-1, 1], y_ranges[-1, 1])
        cell.header = cell.row in header_row_indices
    return Table.from_cells(cells, compute_enclosing_box(cell.bbox for cell in cells if cell.bbox))


def _load_table(annotation_path: Path, image_directory: Path, word_directory: Path) -> Sample:
    boxes_by_class = defaultdict(list)
    for element in read_xml(annotation_path).iter('object'):
        box = to_box(
            float(element.findtext(f'bndbox/{tag}', '')) for tag in ('xmin', 'ymin', 'xmax', 'ymax')
        )
        boxes_by_class[element.findtext('name', '')].append(box)
    table = _build_grid(boxes_by_class)

    stem = annotation_path.stem
    records = read_json(word_directory / f'{stem}_words.json', list)
    records.sort(key=lambda word: (word['block_num'], word['line_num'], word['span_num']))
    words = [Word.from_box(word['bbox'], word['text']) for word in records if word['text'].strip()]
    words = [word for word in words if word.is_inside(table.bbox or (0, 0, 0, 0))]
    for cell, cell_words in zip(table.cells, group_words_by_cell(table, words), strict=True):
        cell.bbox = compute_enclosing_box(word.bbox for word in cell_words)
        cell.text = ' '.join(word.text for word in cell_words)

    candidates = [image_directory / f'{stem}{suffix}' for suffix in ('.jpg', '.png', '.webp')]
    image_path = next(filter(Path.exists, candidates), candidates[0])
    return read_image_sample(image_path, TableLabel(table, words).to_dict())


def iter_pubtables_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over a PubTables-1M split.

    Args:
        labels: The directory of the XML files, or its parent if it is named ``annotations``.
            ``words/`` must be a sibling of that directory.
        images: The image directory. Defaults to the sibling ``images/``.

    Yields:
        One entry for each XML file, grouped by article.
    """
    if (labels / 'annotations').is_dir():
        labels = labels / 'annotations'
    root = labels.resolve().parent
    for path in sorted(labels.glob('*.xml')):
        load = partial(_load_table, path, images or root / 'images', root / 'words')
        yield Entry(path.name, load, get_article_id(path.stem))
