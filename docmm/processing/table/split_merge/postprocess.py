"""Decoding of Split-Merge's logits to a table."""

import numpy as np

from docmm.imaging.runs import find_runs
from docmm.processing.image_preprocessor import make_padded_batch
from docmm.processing.table.grid import finalize_table, merge_slots
from docmm.processing.table.registry import TableInput, register_postprocessor
from docmm.runtime.backend import InferenceBackend
from docmm.structures import Table
from docmm.structures.table import check_grid_size

_MIN_BAND_LOGIT_SUM = 2.0  # A run with a lower sum is noise at the edge of another band.


def decode_bands(logits: np.ndarray) -> tuple[np.ndarray, float]:
    """Decode the rows or the columns.

    Args:
        logits: One for each pixel along the axis.

    Returns:
        The runs of positive logits in pixels, shape ``(count, 2)``, and the mean probability of
        the positive pixels.
    """
    bands = find_runs(logits > 0)
    prefix_sums = np.concatenate([[0], logits.cumsum()])
    bands = bands[prefix_sums[bands[:, 1]] - prefix_sums[bands[:, 0]] >= _MIN_BAND_LOGIT_SUM]
    score = np.mean(1 / (1 + np.exp(-logits[logits > 0]))) if len(bands) else 0
    return bands.astype(float), float(score)


def decode_table(
    rows: np.ndarray,
    columns: np.ndarray,
    right_logits: np.ndarray,
    down_logits: np.ndarray,
    header_logits: np.ndarray,
    score: float,
) -> Table:
    """Merge the slots of a grid into cells. The header is the most probable prefix of the rows.

    Args:
        rows: The M row bands, in pixels.
        columns: The N column bands, in pixels.
        right_logits: For merging each slot with the next column, shape ``(M, N - 1)``.
        down_logits: For merging each slot with the next row, shape ``(M - 1, N)``.
        header_logits: For each row being a header row, shape ``(M,)``.
        score: The table's confidence.

    Returns:
        The table, in the pixels of the bands.
    """
    header_row_count = int(np.concatenate([[0], header_logits.cumsum()]).argmax())
    cells = merge_slots(right_logits, down_logits, np.ones((len(rows), len(columns)), bool))
    return finalize_table(cells, rows, columns, header_row_count, score)


@register_postprocessor('split-merge')
def predict_structure(
    backend: InferenceBackend, network_input: TableInput, warnings: list[str]
) -> Table:
    """Run the ``split`` graph, and then the ``merge`` graph on the decoded grid.

    Args:
        backend: A Split-Merge model.
        network_input: The standardized image. Its words are unused.
        warnings: Unused.

    Returns:
        The table, in pixels of the network input.
    """
    batch = make_padded_batch(network_input.image, backend.settings['pad_size_divisor'])
    row_logits, column_logits, *features = backend.get_function('split')(batch)
    rows, row_score = decode_bands(backend.ops.to_numpy(row_logits).astype(float))
    columns, column_score = decode_bands(backend.ops.to_numpy(column_logits).astype(float))
    if not len(rows) or not len(columns):
        return Table(score=0.0)
    check_grid_size(len(rows), len(columns))
    right_logits, down_logits, header_logits = backend.run(
        'merge', *features, rows.astype(np.float32), columns.astype(np.float32)
    )
    if not backend.settings['merge']:
        right_logits = -np.abs(right_logits)
        down_logits = -np.abs(down_logits)
    score = row_score * column_score
    return decode_table(rows, columns, right_logits, down_logits, header_logits, score)
