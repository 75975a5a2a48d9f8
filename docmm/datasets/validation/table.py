"""Validation of ``table`` labels."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from docmm.errors import InputError
from docmm.structures import Cell, Table

from .common import ImageSize, validate_box, validate_boxed_items
from .keys import find_intended_key

_CELL_FIELDS = tuple(field.name for field in fields(Cell))
# Name, minimum and default. A field whose default is None is required.
_INTEGER_FIELDS = (('row', 0, None), ('column', 0, None), ('rowspan', 1, 1), ('colspan', 1, 1))
# A few misordered boxes are normal on a skewed page or beside a long heading.
_MAX_MISORDERED_RATIO = 0.3


def _iter_cell_errors(cell: Any, field: str, image_size: ImageSize) -> Iterator[str]:
    if not isinstance(cell, dict):
        yield f'{field}: expected an object, got {cell!r:.40}'
        return
    for name in sorted(cell.keys() - set(_CELL_FIELDS)):
        if intended_name := find_intended_key(name, _CELL_FIELDS):
            yield f'{field}.{name}: unknown field; did you mean {intended_name}?'
        else:
            yield f'{field}.{name}: unknown field; expected one of {", ".join(_CELL_FIELDS)}'
    for name, minimum, default in _INTEGER_FIELDS:
        value = cell.get(name, default)
        if type(value) is not int or value < minimum:
            yield f'{field}.{name}: expected an integer >= {minimum}, got {value!r:.40}'
    if not isinstance(cell.get('text', ''), str):
        yield f'{field}.text: expected a string, got {cell["text"]!r:.40}'
    if not isinstance(cell.get('header', False), bool):
        yield f'{field}.header: expected true or false, got {cell["header"]!r:.40}'
    if cell.get('bbox') is not None:
        yield from validate_box(cell['bbox'], f'{field}.bbox', image_size)


def _iter_box_order_errors(cells: list[Cell]) -> Iterator[str]:
    """Report boxes that contradict the grid indices, as when rows and columns are swapped."""
    indices = [index for index, cell in enumerate(cells) if cell.bbox]
    if not indices:
        return
    boxes = np.array([cells[index].bbox for index in indices])
    for box_axis, name, relation in ((1, 'row', 'above'), (0, 'column', 'left of')):
        spans = [cells[index].slots[1 - box_axis] for index in indices]
        starts, stops = np.array([(span.start, span.stop) for span in spans]).T
        # For each grid line, the largest start coordinate among the cells that end by that line.
        lower_bounds = np.full(stops.max() + 1, -np.inf)
        np.maximum.at(lower_bounds, stops, boxes[:, box_axis])
        lower_bounds = np.maximum.accumulate(lower_bounds)
        misordered = np.flatnonzero(boxes[:, box_axis + 2] < lower_bounds[starts])
        if len(misordered) > _MAX_MISORDERED_RATIO * len(indices):
            index = indices[misordered[0]]
            yield f'cells[{index}].{name}: its box is {relation} those of preceding {name}s'


def validate_cells(cells: Any, image_size: ImageSize) -> list[str]:
    """Validate the fields of serialized cells, and the consistency of their grid.

    Args:
        cells: Expected to be a list of dicts with the attributes of ``Cell``.
        image_size: The size of the image.

    Returns:
        The error messages.
    """
    if not isinstance(cells, list):
        return [f'cells: expected a list, got {cells!r:.40}']
    errors: list[str] = []
    for index, cell in enumerate(cells):
        errors += _iter_cell_errors(cell, f'cells[{index}]', image_size)
    if errors:
        return errors
    table = Table([Cell(**cell) for cell in cells])
    try:
        table.to_grid()
    except InputError as error:
        return [str(error)]
    if any(cell.bbox for cell in table.cells):
        errors += [
            f'cells[{index}].bbox: missing, but required for a cell with text'
            for index, cell in enumerate(table.cells)
            if cell.text.strip() and not cell.bbox
        ]
    body_rows = [cell.row for cell in table.cells if cell.bbox and not cell.header]
    first_body_row = min(body_rows, default=table.shape[0])
    for index, cell in enumerate(table.cells):
        if cell.header and cell.row > first_body_row:
            errors.append(
                f'cells[{index}].header: only leading rows can be headers, but row {cell.row} '
                f'follows body row {first_body_row}'
            )
            break
    errors += _iter_box_order_errors(table.cells)
    return errors


def validate_table_label(label: dict[str, Any], image_size: ImageSize) -> list[str]:
    """Validate a ``table`` label.

    Args:
        label: A serialized ``TableLabel``.
        image_size: The size of the image.

    Returns:
        The error messages.
    """
    table = label.get('table')
    errors = validate_cells(table.get('cells') if isinstance(table, dict) else None, image_size)
    return errors + validate_boxed_items(label.get('words'), 'words', 'text', str, image_size)
