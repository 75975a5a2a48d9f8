"""Aggregates per-image counts and scores over a dataset."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np


def compute_f1(match_count: float, pred_count: float, gt_count: float) -> float:
    """Compute the harmonic mean of precision and recall.

    Args:
        match_count: The number of true positives.
        pred_count: The number of predictions.
        gt_count: The number of ground-truth items.

    Returns:
        A score in [0, 1]; 1 if there are neither predictions nor ground-truth items.
    """
    total_count = pred_count + gt_count
    return 2 * match_count / total_count if total_count else 1.0


def average_scores(image_scores: Sequence[dict[str, float]]) -> dict[str, float]:
    """Average scores by name.

    Args:
        image_scores: The scores of each image. Their names may differ between images.

    Returns:
        The mean of each score over the images that have it.
    """
    values_by_name = defaultdict(list)
    for scores in image_scores:
        for name, value in scores.items():
            values_by_name[name].append(value)
    return {name: float(np.mean(values)) for name, values in values_by_name.items()}
