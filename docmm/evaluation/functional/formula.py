"""BLEU, edit score and exact match of token sequences."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

type TokenPair = tuple[Sequence[str], Sequence[str]]
"""The predicted and the ground-truth tokens of one formula."""


def _count_ngrams(tokens: Sequence[str], order: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(tokens[start : start + order]) for start in range(len(tokens) - order + 1))


def compute_bleu(pairs: Sequence[TokenPair]) -> float:
    """Compute corpus BLEU-4, without smoothing.

    Args:
        pairs: The predicted and the ground-truth tokens of each formula.

    Returns:
        A score in [0, 1].
    """
    match_counts = np.zeros(4)
    pred_counts = np.zeros(4)
    for pred_tokens, gt_tokens in pairs:
        for index in range(4):
            pred_ngrams = _count_ngrams(pred_tokens, index + 1)
            match_counts[index] += (pred_ngrams & _count_ngrams(gt_tokens, index + 1)).total()
            pred_counts[index] += pred_ngrams.total()
    if not match_counts.all():
        return 0.0
    gt_length = sum(len(gt_tokens) for _, gt_tokens in pairs)
    log_brevity_penalty = min(0, 1 - gt_length / pred_counts[0])
    return float(np.exp(log_brevity_penalty + np.log(match_counts / pred_counts).mean()))


def score_tokens(pairs: Sequence[TokenPair]) -> dict[str, float]:
    """Compute all scores of a set of formulas.

    Args:
        pairs: The predicted and the ground-truth tokens of each formula.

    Returns:
        ``bleu``; ``edit_score``, 1 minus the total edit distance over the total length of each
        pair's longer sequence; and the fractions of formulas with an edit distance of 0 (``exact``,
        or ExpRate), at most 1 (``within_1``) and at most 2 (``within_2``).
    """
    distances = np.array([Levenshtein.distance(*pair) for pair in pairs])
    total_length = sum(max(map(len, pair)) for pair in pairs)
    return {
        'bleu': compute_bleu(pairs),
        'edit_score': float(1 - distances.sum() / max(total_length, 1)),
        'exact': float(np.mean(distances == 0)),
        'within_1': float(np.mean(distances <= 1)),
        'within_2': float(np.mean(distances <= 2)),
    }
