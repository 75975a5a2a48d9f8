"""The exact edit distance between two ordered trees (Zhang and Shasha), vectorized.

The dynamic programming tables hold gains: the cost that a mapping saves, relative to deleting one
forest and inserting the other. Their borders are therefore 0, and deletions and insertions become
cumulative maxima.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np


class _SubtreeBatch:
    """Disjoint subtrees, one in each column. Smaller subtrees are padded with their root.

    Attributes:
        nodes: Node indices in post-order, shape ``(max_size, subtrees)``.
        left_counts: For each node, the number of nodes of the column to the left of its subtree.
        left_path: The row and column indices of the nodes on each leftmost path, without padding.
    """

    def __init__(self, leftmost_leaves: np.ndarray, roots: list[int]) -> None:
        leaves = leftmost_leaves[roots]
        indices = leaves + np.arange((roots - leaves).max() + 1)[:, None]
        self.nodes = np.minimum(indices, roots)
        self.left_counts = leftmost_leaves[self.nodes] - leaves
        self.left_path = np.nonzero((self.left_counts == 0) & (indices == self.nodes))


def _group_keyroots(leftmost_leaves: Sequence[int]) -> list[_SubtreeBatch]:
    """Batch the subtrees of the keyroots by height and size, in ascending order.

    A keyroot is the highest node with a given leftmost leaf.
    """
    keyroots = {leaf: node for node, leaf in enumerate(leftmost_leaves)}.values()
    heights = [0] * len(leftmost_leaves)
    groups = defaultdict(list)
    for root in sorted(keyroots):
        leaf = leftmost_leaves[root]
        heights[root] = max(heights[leaf:root], default=0) + 1
        groups[heights[root], (root - leaf).bit_length()].append(root)
    return [_SubtreeBatch(np.asarray(leftmost_leaves), groups[key]) for key in sorted(groups)]


def _update_tree_gains(
    first: _SubtreeBatch, second: _SubtreeBatch, node_gains: np.ndarray, tree_gains: np.ndarray
) -> None:
    """Run the forest recurrence for every pair of subtrees of two batches.

    Args:
        first, second: The batches, along the rows and the columns of the tables.
        node_gains: The gain of mapping each node to each node.
        tree_gains: The gain of each pair of subtrees. It is updated in place for the nodes on the
            leftmost paths.
    """
    row_count, first_count = first.nodes.shape
    column_count, second_count = second.nodes.shape
    forest_gains = np.zeros((row_count + 1, first_count, column_count + 1, second_count))
    row_stride = forest_gains[0].size
    subtree_stride = forest_gains[0, 0].size
    # The candidate for an entry is its gain, plus the earlier entry at a flat index.
    source_indices = np.add.outer(
        first.left_counts * row_stride + np.arange(first_count) * subtree_stride,
        second.left_counts * second_count + np.arange(second_count),
    )
    gains = tree_gains[first.nodes][..., second.nodes]
    rows, first_subtrees = (indices[:, None] for indices in first.left_path)
    columns, second_subtrees = second.left_path
    path_entries = rows, first_subtrees, columns, second_subtrees
    path_nodes = first.nodes[rows, first_subtrees], second.nodes[columns, second_subtrees]
    source_indices[path_entries] = (
        rows * row_stride
        + first_subtrees * subtree_stride
        + columns * second_count
        + second_subtrees
    )
    gains[path_entries] = node_gains[path_nodes]
    interior = forest_gains[:, :, 1:]
    table_rows = zip(source_indices, gains, interior, interior[1:], strict=False)
    for row_sources, candidates, previous_row, current_row in table_rows:
        candidates += forest_gains.take(row_sources)
        np.maximum(candidates, previous_row, out=candidates)
        np.maximum.accumulate(candidates, 1, out=current_row)
    tree_gains[path_nodes] = interior[rows + 1, first_subtrees, columns, second_subtrees]


def compute_tree_distance(
    first: Sequence[int],
    second: Sequence[int],
    rename_costs: np.ndarray,
    node_costs: tuple[Sequence[float], Sequence[float]] | None = None,
) -> float:
    """Compute the tree edit distance.

    Args:
        first, second: For each node in post-order, the index of its leftmost leaf.
        rename_costs: The cost of renaming each node to each, shape ``(len(first), len(second))``.
        node_costs: The costs of deleting each node of ``first``, and of inserting each node of
            ``second``; by default 1.

    Returns:
        The minimum total cost of transforming ``first`` into ``second``.
    """
    deletion_costs, insertion_costs = node_costs or ([1] * len(first), [1] * len(second))
    if list(first) == list(second):
        # With equal shapes, any mapping except the identity deletes a node and inserts a node.
        identity_cost = rename_costs.trace()
        if identity_cost <= min(deletion_costs) + min(insertion_costs):
            return float(identity_cost)
    node_gains = np.add.outer(deletion_costs, insertion_costs) - rename_costs
    tree_gains = np.zeros(rename_costs.shape)
    batch_pairs = itertools.product(_group_keyroots(first), _group_keyroots(second))
    for first_batch, second_batch in batch_pairs:
        # The Python loop runs over the rows, so they get the smaller subtrees.
        if len(first_batch.nodes) <= len(second_batch.nodes):
            _update_tree_gains(first_batch, second_batch, node_gains, tree_gains)
        else:
            _update_tree_gains(second_batch, first_batch, node_gains.T, tree_gains.T)
    return float(sum(deletion_costs) + sum(insertion_costs) - tree_gains[-1, -1])
