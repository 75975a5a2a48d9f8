"""Tree-edit-distance similarity of HTML tables (Zhong et al., ECCV 2020)."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from lxml.html import HtmlElement
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from docmm.structures.markup import find_table, parse_spans

from .functional.tree_distance import compute_tree_distance


@dataclass
class _Tree:
    """A tree as parallel lists, with one entry for each node in post-order."""

    leftmost_leaves: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    tokens: list[list[str]] = field(default_factory=list)


def tokenize_cell(element: HtmlElement) -> Iterator[str]:
    """Tokenize the content of a cell as PubTabNet does.

    Args:
        element: The cell, or an element inside it.

    Yields:
        Each character and each inline tag, in document order.
    """
    yield from element.text or ''
    for child in element:
        yield f'<{child.tag}>'
        yield from tokenize_cell(child)
        if child.tag != 'unk':
            yield f'</{child.tag}>'
        if child.tag != 'td':
            yield from child.tail or ''


def _append_subtree(tree: _Tree, element: HtmlElement, official: bool) -> None:
    leftmost_leaf = len(tree.labels)
    label = element.tag
    tokens = []
    if label == 'td' or (label == 'th' and not official):
        label = f'td{parse_spans(element)}'
        tokens = list(
            tokenize_cell(element) if official else ''.join(element.text_content().split())
        )
    else:
        child_path = 'tr|*/tr' if label == 'table' else 'td|th'
        for child in element if official else element.xpath(child_path):
            _append_subtree(tree, child, official)
    tree.leftmost_leaves.append(leftmost_leaf)
    tree.labels.append(label)
    tree.tokens.append(tokens)


def teds(predicted: str, true: str, structure_only: bool = False, official: bool = False) -> float:
    """Compute the TEDS of two tables.

    Args:
        predicted: The predicted table, as HTML.
        true: The ground-truth table, as HTML.
        structure_only: Ignore the text of the cells (TEDS-Struct).
        official: Score as PubTabNet's reference implementation does. By default section tags,
            inline tags and whitespace are ignored, because datasets label them inconsistently.

    Returns:
        A score in [0, 1]. A missing or empty prediction of a non-empty table scores 0.
    """
    trees = []
    node_counts = []
    for html in (predicted, true):
        table = find_table(html)
        if table is None:
            return 0.0
        tree = _Tree()
        _append_subtree(tree, table, official)
        trees.append(tree)
        # The official denominator counts inline tags, although they are not nodes of the tree.
        node_counts.append(len(table.xpath('.//*')) if official else len(tree.labels) - 1)
    pred_tree, gt_tree = trees
    _, label_ids = np.unique(pred_tree.labels + gt_tree.labels, return_inverse=True)
    pred_count = len(pred_tree.labels)
    rename_costs = (label_ids[:pred_count, None] != label_ids[pred_count:]).astype(float)
    if not structure_only:
        scorer = Levenshtein.normalized_distance
        text_costs = cdist(pred_tree.tokens, gt_tree.tokens, scorer=scorer, dtype=np.float64)
        rename_costs = np.maximum(rename_costs, text_costs)
    distance = compute_tree_distance(
        pred_tree.leftmost_leaves, gt_tree.leftmost_leaves, rename_costs
    )
    return max(0.0, 1 - distance / max(*node_counts, 1))
