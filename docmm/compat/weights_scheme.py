"""mmengine cannot load exported weights: ``docmm://NAME``, or a ``.safetensors`` path."""

from typing import Any

import torch

from docmm.weights.format import SCHEME, find_weights, read_weights

_LOCAL_SAFETENSORS_PATTERN = r'(?!\w+://).*\.safetensors$'


def load_from_weights(filename: str, map_location: Any = None) -> dict[str, Any]:
    """Load exported weights as a checkpoint.

    Args:
        filename: ``docmm://NAME``, or the path of a weights file.
        map_location: Unused. The tensors are on the CPU.

    Returns:
        A checkpoint whose only entry is ``state_dict``.
    """
    arrays, _ = read_weights(find_weights(filename))
    return {'state_dict': {name: torch.from_numpy(array) for name, array in arrays.items()}}


def apply_patch() -> None:
    """Register :func:`load_from_weights` with ``CheckpointLoader``."""
    from mmengine.runner import CheckpointLoader

    CheckpointLoader.register_scheme(
        prefixes=(SCHEME, _LOCAL_SAFETENSORS_PATTERN), loader=load_from_weights
    )
