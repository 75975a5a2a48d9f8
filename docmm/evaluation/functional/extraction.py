"""Field F1, tree edit accuracy and ANLS."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from docmm.structures.record import Value, iter_leaves

from .aggregation import compute_f1
from .tree_distance import compute_tree_distance


class _Node(NamedTuple):
    leftmost_leaf: int
    text: str
    is_value: bool

    @property
    def insertion_cost(self) -> int:
        return len(self.text) if self.is_value else 1


def normalize_for_comparison(value: Value) -> Value:
    """Fold case and remove whitespace.

    Args:
        value: A string, or nested lists and dicts of strings.

    Returns:
        A copy with the same structure and the same keys.
    """
    if isinstance(value, dict):
        return {key: normalize_for_comparison(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(normalize_for_comparison, value))
    return ''.join(value.casefold().split())


def _list_top_level_keys(leaves: Counter[tuple[tuple[str, ...], str]]) -> list[str]:
    return [path[0] for path, _ in leaves.elements()]


def compute_field_f1(pairs: Sequence[Sequence[dict]]) -> dict[str, float]:
    """Compute the micro-averaged F1 of the values of records. A value must match exactly.

    Args:
        pairs: The predicted and the ground-truth record of each page.

    Returns:
        ``f1`` over all keys, and ``f1_KEY`` for each top-level key of the ground truth.
    """
    match_counts: Counter[str] = Counter()
    pred_counts: Counter[str] = Counter()
    gt_counts: Counter[str] = Counter()
    for pred_record, gt_record in pairs:
        pred_leaves = Counter(iter_leaves(pred_record))
        gt_leaves = Counter(iter_leaves(gt_record))
        match_counts.update(_list_top_level_keys(pred_leaves & gt_leaves))
        pred_counts.update(_list_top_level_keys(pred_leaves))
        gt_counts.update(_list_top_level_keys(gt_leaves))
    scores = {'f1': compute_f1(match_counts.total(), pred_counts.total(), gt_counts.total())}
    for key in sorted(gt_counts):
        scores[f'f1_{key}'] = compute_f1(match_counts[key], pred_counts[key], gt_counts[key])
    return scores


def _append_record(nodes: list[_Node], record: dict, root_text: str) -> None:
    """Append the tree of ``record`` to ``nodes``, in post-order."""
    record_start = len(nodes)
    for key in sorted(record, key=lambda key: (len(key), key)):
        key_start = len(nodes)
        items = record[key] if isinstance(record[key], list) else [record[key]]
        for item in items:
            if isinstance(item, dict):
                _append_record(nodes, item, '<subtree>')
            else:
                nodes.append(_Node(len(nodes), item, is_value=True))
        nodes.append(_Node(key_start, key, is_value=False))
    nodes.append(_Node(record_start, root_text, is_value=False))


def _compute_rename_cost(first: _Node, second: _Node) -> int:
    if first.is_value and second.is_value:
        return Levenshtein.distance(first.text, second.text)
    if first.is_value or second.is_value:
        return 1 + len(first.text if first.is_value else second.text)
    return int(first.text != second.text)


def compute_tree_accuracy(pred_record: dict, gt_record: dict) -> float:
    """Compute Donut's accuracy, which is based on the tree edit distance.

    Args:
        pred_record, gt_record: The records of one page.

    Returns:
        ``max(0, 1 - distance(pred_record, gt_record) / distance({}, gt_record))``. If ``gt_record``
        is empty, 1 for an empty prediction and otherwise 0.
    """
    if not gt_record:
        return float(not pred_record)
    pred_nodes: list[_Node] = []
    gt_nodes: list[_Node] = []
    _append_record(pred_nodes, pred_record, '<root>')
    _append_record(gt_nodes, gt_record, '<root>')
    deletion_costs = [node.insertion_cost for node in pred_nodes]
    insertion_costs = [node.insertion_cost for node in gt_nodes]
    rename_costs = [[_compute_rename_cost(pred, gt) for gt in gt_nodes] for pred in pred_nodes]
    distance = compute_tree_distance(
        [node.leftmost_leaf for node in pred_nodes],
        [node.leftmost_leaf for node in gt_nodes],
        np.array(rename_costs, float),
        (deletion_costs, insertion_costs),
    )
    return max(0.0, 1 - distance / (sum(insertion_costs) - 1))


def compute_anls(answer: str, gt_answers: Sequence[str]) -> float:
    """Compute one question's term of the average normalized Levenshtein similarity.

    Args:
        answer: The predicted answer; empty if there is none.
        gt_answers: The accepted answers. If there are none, the correct answer is empty.

    Returns:
        The highest case-insensitive similarity if it exceeds 0.5, and otherwise 0.
    """
    answer = answer.strip().lower()
    similarity = max(
        Levenshtein.normalized_similarity(answer, gt_answer.strip().lower())
        for gt_answer in gt_answers or ['']
    )
    return similarity if similarity > 0.5 else 0.0
