"""Splits a large page into overlapping tiles."""

import math


def compute_tile_spans(length: int, tile_size: int, overlap: int, alignment: int) -> list[slice]:
    """Cover one axis with the fewest tiles.

    Args:
        length: The page's side, in pixels.
        tile_size: The approximate maximum side of a tile.
        overlap: The pixels that adjacent tiles share.
        alignment: Each tile starts at a multiple of this.

    Returns:
        The span of each tile.
    """
    stride = max(tile_size - overlap, 2 * overlap)
    count = max(math.ceil((length - overlap) / stride), 1)
    starts = [
        alignment * round(index * (length - overlap) / count / alignment) for index in range(count)
    ]
    stops = [start + overlap for start in starts[1:]] + [length]
    return list(map(slice, starts, stops))
