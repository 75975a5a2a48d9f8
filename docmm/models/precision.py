"""Keeps geometry in full precision, independent of the network's dtype."""

import numpy as np
from torch import Tensor


def to_numpy(tensor: Tensor) -> np.ndarray:
    """Copy a tensor to the host.

    Args:
        tensor: Of any dtype, including bfloat16, which NumPy does not support.

    Returns:
        A float64 array of the same shape.
    """
    return tensor.detach().cpu().double().numpy()
