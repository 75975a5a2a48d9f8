"""The scores of a predicted table, and their aggregation over a dataset."""

from collections.abc import Sequence

from docmm.evaluation.teds import teds
from docmm.structures import Table, Word
from docmm.structures.cell_text import fill_text
from docmm.structures.labels import TableLabel

from .adjacency import get_adjacency_relations
from .aggregation import average_scores, compute_f1


def score_table(pred_table: Table, label: TableLabel, official: bool = False) -> dict[str, float]:
    """Score one table.

    Args:
        pred_table: The prediction. If it has no text, it is filled with the label's words, so that
            TEDS and the adjacency counts measure how its structure groups the ground-truth text.
        label: The ground truth, in the same coordinates.
        official: As for :func:`docmm.evaluation.teds.teds`.

    Returns:
        ``teds_struct``; if both tables have text, ``teds`` and the adjacency relations'
        ``match_count``, ``pred_count`` and ``gt_count``; and if the label marks its header,
        ``header_accuracy``.
    """
    gt_table = label.table
    words = label.words or [
        Word.from_box(cell.bbox, cell.text) for cell in gt_table.cells if cell.bbox and cell.text
    ]
    has_text = any(cell.text for cell in pred_table.cells)
    if not has_text:
        pred_table = fill_text(pred_table, words)
    pred_html = pred_table.to_html()
    gt_html = label.html or gt_table.to_html()
    scores = {'teds_struct': teds(pred_html, gt_html, structure_only=True, official=official)}
    if (has_text or words) and any(cell.text for cell in gt_table.cells):
        pred_relations = get_adjacency_relations(pred_table)
        gt_relations = get_adjacency_relations(gt_table)
        scores['teds'] = teds(pred_html, gt_html, official=official)
        scores['match_count'] = (pred_relations & gt_relations).total()
        scores['pred_count'] = pred_relations.total()
        scores['gt_count'] = gt_relations.total()
    if label.has_header_labels:
        scores['header_accuracy'] = pred_table.header_row_count == gt_table.header_row_count
    return scores


def summarize_table_scores(table_scores: Sequence[dict[str, float]]) -> dict[str, float]:
    """Aggregate the scores of several tables.

    Args:
        table_scores: The result of :func:`score_table` for each table.

    Returns:
        The mean of each score, with the micro-averaged ``adjacency_f1`` instead of the counts.
    """
    means = average_scores(table_scores)
    if 'match_count' in means:
        counts = [means.pop(name) for name in ('match_count', 'pred_count', 'gt_count')]
        means['adjacency_f1'] = compute_f1(*counts)
    return means
