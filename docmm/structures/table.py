"""A table as a grid of cells, for both labels and predictions."""

import html
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from docmm.errors import LabelError, LimitExceededError

from .word import Box, to_box

MAX_GRID_SLOTS = 1_000_000
"""The limit on a table's row count times its column count."""


def check_grid_size(row_count: int, column_count: int) -> None:
    """Check the size of a grid before it is allocated.

    Args:
        row_count: The number of rows.
        column_count: The number of columns.

    Raises:
        LimitExceededError: The grid has more than ``MAX_GRID_SLOTS`` slots.
    """
    if row_count * column_count > MAX_GRID_SLOTS:
        raise LimitExceededError(
            f'a table of {row_count} rows and {column_count} columns exceeds the limit of '
            f'{MAX_GRID_SLOTS:,} grid slots'
        )


@dataclass
class Cell:
    """A table cell.

    Attributes:
        row: The zero-based index of its first row.
        column: The zero-based index of its first column.
        rowspan: The number of rows that it covers.
        colspan: The number of columns that it covers.
        bbox: In a label, the box of the text, or None for an empty cell. In a prediction, the
            whole cell region.
        text: Plain text, never markup.
        header: Whether it belongs to the column header.
    """

    row: int
    column: int
    rowspan: int = 1
    colspan: int = 1
    bbox: Box | None = None
    text: str = ''
    header: bool = False

    @property
    def slots(self) -> tuple[slice, slice]:
        """The row slice and the column slice that the cell covers in the grid."""
        return (
            slice(self.row, self.row + self.rowspan),
            slice(self.column, self.column + self.colspan),
        )


@dataclass
class Table:
    """A table.

    Attributes:
        cells: Cells that tile a rectangular grid, in row-major order. May be empty.
        bbox: The table region, if it is known.
        score: The confidence, in [0, 1].
    """

    cells: list[Cell] = field(default_factory=list)
    bbox: Box | None = None
    score: float = 1.0

    @classmethod
    def from_cells(cls, cells: Iterable[Cell], bbox: Box | None = None) -> Self:
        """Create a table from cells that need not cover the grid.

        Args:
            cells: Cells in any order.
            bbox: The table region.

        Returns:
            A table with an empty cell in each uncovered slot, sorted in row-major order.

        Raises:
            LabelError: Two cells overlap, or an index or a span is out of range.
            LimitExceededError: The grid is too large.
        """
        table = cls(list(cells), bbox)
        uncovered_slots = np.argwhere(table.to_grid() < 0).tolist()
        header_row_count = table.header_row_count
        for row, column in uncovered_slots:
            table.cells.append(Cell(row, column, header=row < header_row_count))
        table.cells.sort(key=lambda cell: (cell.row, cell.column))
        return table

    @property
    def shape(self) -> tuple[int, int]:
        """``(row_count, column_count)``."""
        return (
            max((cell.row + cell.rowspan for cell in self.cells), default=0),
            max((cell.column + cell.colspan for cell in self.cells), default=0),
        )

    @property
    def header_row_count(self) -> int:
        """The number of leading rows that the header covers."""
        return max((cell.row + cell.rowspan for cell in self.cells if cell.header), default=0)

    def to_grid(self) -> np.ndarray:
        """Map each grid slot to the cell that covers it.

        Returns:
            int32 indices into ``cells``, or -1 for an uncovered slot; shape ``self.shape``.

        Raises:
            LabelError: Two cells overlap, or an index or a span is out of range.
            LimitExceededError: The grid is too large.
        """
        shape = self.shape
        check_grid_size(*shape)
        grid = np.full(shape, -1, np.int32)
        for index, cell in enumerate(self.cells):
            if min(cell.row, cell.column) < 0 or min(cell.rowspan, cell.colspan) < 1:
                raise LabelError(
                    f'cells[{index}]: expected indices >= 0 and spans >= 1, got row={cell.row}, '
                    f'column={cell.column}, rowspan={cell.rowspan}, colspan={cell.colspan}'
                )
            overlapped_index = grid[cell.slots].max()
            if overlapped_index >= 0:
                raise LabelError(f'cells[{index}] overlaps cells[{overlapped_index}] in the grid')
            grid[cell.slots] = index
        return grid

    def remove_empty_bands(self) -> Self:
        """Remove the rows and columns in which no cell starts, since they separate no cells.

        Returns:
            A copy with updated indices and spans.
        """
        rows = sorted({cell.row for cell in self.cells})
        columns = sorted({cell.column for cell in self.cells})
        cells = []
        for cell in self.cells:
            row = bisect_left(rows, cell.row)
            column = bisect_left(columns, cell.column)
            rowspan = bisect_left(rows, cell.row + cell.rowspan) - row
            colspan = bisect_left(columns, cell.column + cell.colspan) - column
            cells.append(Cell(row, column, rowspan, colspan, cell.bbox, cell.text, cell.header))
        return replace(self, cells=cells)

    def replace_boxes(self, boxes: Iterable[Iterable[float] | None]) -> Self:
        """Replace the box of every cell.

        Args:
            boxes: ``(x1, y1, x2, y2)`` or None for each cell.

        Returns:
            A copy with those boxes. The table's ``bbox`` is unchanged.
        """
        cells = []
        for cell, box in zip(self.cells, boxes, strict=True):
            bbox = None if box is None else to_box(box)
            cells.append(
                Cell(
                    cell.row, cell.column, cell.rowspan, cell.colspan, bbox, cell.text, cell.header
                )
            )
        return replace(self, cells=cells)

    def to_html(self) -> str:
        """Serialize the table as HTML.

        Returns:
            A ``<table>`` element in PubTabNet's style, with the text escaped.
        """
        rows: list[list[str]] = [[] for _ in range(self.shape[0])]
        for cell in self.cells:
            spans = (('rowspan', cell.rowspan), ('colspan', cell.colspan))
            attributes = ''.join(f' {name}="{span}"' for name, span in spans if span > 1)
            rows[cell.row].append(f'<td{attributes}>{html.escape(cell.text, quote=False)}</td>')
        row_elements = [f'<tr>{"".join(row)}</tr>' for row in rows]
        # HTML clips a rowspan at the end of its section, so <thead> must contain whole cells.
        body_start = self.header_row_count
        for cell in self.cells:
            if cell.row < body_start:
                body_start = max(body_start, cell.row + cell.rowspan)
        sections = {'thead': row_elements[:body_start], 'tbody': row_elements[body_start:]}
        content = ''.join(
            f'<{tag}>{"".join(elements)}</{tag}>' for tag, elements in sections.items() if elements
        )
        return f'<table>{content}</table>'

    def to_dict(self) -> dict[str, Any]:
        """Serialize the table for JSON or msgpack.

        Returns:
            A dict with ``bbox``, ``score`` and ``cells``.
        """
        cells = [dict(vars(cell), bbox=cell.bbox and list(cell.bbox)) for cell in self.cells]
        return {'bbox': self.bbox and list(self.bbox), 'score': self.score, 'cells': cells}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Deserialize a table without validation.

        Args:
            data: The output of :meth:`to_dict`.

        Returns:
            The table.
        """
        cells = [
            Cell(**cell | {'bbox': cell['bbox'] and to_box(cell['bbox'])}) for cell in data['cells']
        ]
        return cls(cells, data['bbox'] and to_box(data['bbox']), data['score'])
