"""Tree edit distance, TEDS and adjacency relations."""

import json
from dataclasses import replace

import numpy as np
import pytest
from apted import APTED
from apted.helpers import Tree
from support import make_random_table

from docmm.evaluation.functional.adjacency import get_adjacency_relations
from docmm.evaluation.functional.table import score_table, summarize_table_scores
from docmm.evaluation.functional.tree_distance import compute_tree_distance
from docmm.evaluation.teds import teds
from docmm.structures import Cell, Table
from docmm.structures.labels import TableLabel


def make_random_tree(rng):
    """Return an apted tree, and its nodes' leftmost leaves and labels in post-order."""
    leftmost_leaves = []
    labels = []

    def build_subtree(depth):
        leftmost_leaf = len(labels)
        children = [build_subtree(depth - 1) for _ in range(rng.integers(4) if depth else 0)]
        leftmost_leaves.append(leftmost_leaf)
        labels.append(str(rng.integers(3)))
        return Tree(labels[-1], *children)

    return build_subtree(4), leftmost_leaves, labels


@pytest.mark.parametrize('seed', range(40))
def test_tree_distance_matches_apted(seed):
    rng = np.random.default_rng(seed)
    first_tree, first_leaves, first_labels = make_random_tree(rng)
    second_tree, second_leaves, second_labels = make_random_tree(rng)
    rename_costs = (np.array(first_labels)[:, None] != np.array(second_labels)).astype(float)
    expected = APTED(first_tree, second_tree).compute_edit_distance()
    assert compute_tree_distance(first_leaves, second_leaves, rename_costs) == expected


def test_official_teds_matches_published_scores(real_data):
    labels, predictions, expected_scores, pair = (
        json.loads((real_data / f'pubtabnet/teds/{name}.json').read_bytes())
        for name in ('sample_gt', 'sample_pred', 'published_scores', 'single_pair')
    )
    scores = {name: teds(predictions[name], labels[name]['html'], official=True) for name in labels}
    assert scores == pytest.approx(expected_scores, abs=1e-9)
    assert teds(pair['pred'], pair['true'], official=True) == pytest.approx(pair['teds'], abs=1e-9)


GT_HTML = '<table><thead><tr><td><b>a b</b></td><td>cd</td></tr></thead></table>'


@pytest.mark.parametrize(
    ('pred_html', 'options', 'expected'),
    [
        ('<table><tr><th>ab</th><td>cd</td></tr></table>', {}, 1),
        ('<table><tr><td>ab</td><td>cx</td></tr></table>', {}, pytest.approx(1 - 0.5 / 3)),
        (
            '<table><tr><td colspan="2"></td></tr></table>',
            {'structure_only': True},
            pytest.approx(1 / 3),
        ),
        (GT_HTML.replace('<b>', ''), {'official': True}, pytest.approx(1 - 0.4 / 5)),
        ('', {}, 0),
        ('<table></table>', {}, 0),
    ],
)
def test_teds_of_small_tables_matches_expected_score(pred_html, options, expected):
    assert teds(pred_html, GT_HTML, **options) == expected


def test_adjacency_skips_blank_cells_and_counts_each_pair_once():
    table = Table.from_cells(
        [Cell(0, 0, 2, text='a'), Cell(0, 2, 2, text='b b'), Cell(2, 2, text='c')]
    )
    assert get_adjacency_relations(table) == {('A', 'BB', 'right'): 1, ('BB', 'C', 'down'): 1}


def test_prediction_without_text_is_scored_with_ground_truth_words():
    gt_table = make_random_table(np.random.default_rng(0), 4, 3, 0)
    pred_table = Table([replace(cell, text='') for cell in gt_table.cells])
    correct_scores = score_table(pred_table, TableLabel(gt_table))
    empty_scores = score_table(Table(), TableLabel(gt_table))
    assert summarize_table_scores([correct_scores]) == {
        'teds_struct': 1,
        'teds': 1,
        'header_accuracy': 1,
        'adjacency_f1': 1,
    }
    assert summarize_table_scores([correct_scores, empty_scores]) == pytest.approx(
        {'teds_struct': 0.5, 'teds': 0.5, 'header_accuracy': 0.5, 'adjacency_f1': 2 / 3}
    )
