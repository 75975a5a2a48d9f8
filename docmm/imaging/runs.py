"""Run-length analysis of one-dimensional masks."""

import numpy as np


def find_runs(mask: np.ndarray) -> np.ndarray:
    """Find the runs of true values.

    Args:
        mask: Booleans of shape ``(length,)``.

    Returns:
        The start and stop index of each run, shape ``(run_count, 2)``.
    """
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
