"""Comparison of a state dict with a model."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

import torch

_VOCABULARY_BUFFER_NAME = 'tokens'


def _is_matching_tensor(name: str, expected: torch.Tensor, actual: Any) -> bool:
    if getattr(actual, 'shape', None) != expected.shape:
        return False
    if name.split('.')[-1] == _VOCABULARY_BUFFER_NAME:
        return actual.tolist() == expected.tolist()
    return True


def _is_in_extra_layer(tensor_name: str, module_names: Container[str]) -> bool:
    """Check whether a name, such as ``convs.3.weight``, indexes past the end of a container."""
    for match in re.finditer(r'\.\d+(?=\.)', tensor_name):
        container_name = tensor_name[: match.start()]
        layer_name = tensor_name[: match.end()]
        if container_name in module_names and layer_name not in module_names:
            return True
    return False


def find_weight_mismatches(model: torch.nn.Module, state_dict: Mapping[str, Any]) -> list[str]:
    """Find the tensors in which a state dict differs from the structure of a model.

    A named submodule that the model does not have, such as an optional head, is not a mismatch.
    A different vocabulary of the same size is one.

    Args:
        model: The model to load into.
        state_dict: The tensors to load. Their names may have the prefix ``module.``.

    Returns:
        The names of the model's tensors that are missing or have another shape, followed by those
        of the tensors in extra layers of the model's containers.
    """
    state_dict = {name.removeprefix('module.'): value for name, value in state_dict.items()}
    module_names = {name for name, _ in model.named_modules(remove_duplicate=False)}
    mismatched_names = [
        name
        for name, expected in model.state_dict().items()
        if not _is_matching_tensor(name, expected, state_dict.get(name))
    ]
    return mismatched_names + [
        name for name in state_dict if _is_in_extra_layer(name, module_names)
    ]


def format_weight_mismatches(names: Sequence[str]) -> str:
    """Summarize mismatches for an error message.

    Args:
        names: A non-empty result of :func:`find_weight_mismatches`.

    Returns:
        A clause with their count and the first name.
    """
    return f'{len(names)} tensor(s) are missing, unexpected or incompatible, such as {names[0]}'
