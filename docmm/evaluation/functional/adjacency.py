"""Adjacency relations between cells, as in the ICDAR 2013 table competition."""

from collections import Counter
from itertools import pairwise

from docmm.structures import Table


def get_adjacency_relations(table: Table) -> Counter[tuple[str, str, str]]:
    """Pair each non-empty cell with the next non-empty cells to its right and below it.

    Args:
        table: A table with text.

    Returns:
        Counts of ``(first text, second text, direction)``, with the texts in upper case and without
        whitespace. Two cells that are adjacent in several rows or columns count once.
    """
    texts = [''.join(cell.text.split()).upper() for cell in table.cells]
    grid = table.to_grid()
    pairs = {
        (first, second, direction)
        for direction, lines in (('right', grid), ('down', grid.T))
        for line in lines.tolist()
        for first, second in pairwise(index for index in line if index >= 0 and texts[index])
        if first != second
    }
    return Counter((texts[first], texts[second], direction) for first, second, direction in pairs)
