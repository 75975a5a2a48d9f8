"""The registry of table postprocessors. A model stores the name of its postprocessor."""

import importlib
import importlib.util
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from docmm.errors import ModelError
from docmm.runtime.backend import InferenceBackend
from docmm.structures import Table, Word


@dataclass(frozen=True)
class TableInput:
    """The input of a structure model.

    Attributes:
        image: One upright table. ``StructureModel`` takes uint8 RGB of shape ``(height, width,
            3)``. A postprocessor receives the standardized, unpadded network input, float32 of
            shape ``(channels, height, width)``.
        words: In pixels of ``image``. Supplied if the model's ``requires_words`` setting is true.
    """

    image: np.ndarray
    words: Sequence[Word] = ()


type Postprocessor = Callable[[InferenceBackend, TableInput, list[str]], Table]
"""Runs the model's graphs and decodes their outputs to a table, in pixels of the network input.

It appends warnings to its last argument.
"""

_POSTPROCESSORS: dict[str, Postprocessor] = {}


def register_postprocessor[FunctionT: Postprocessor](name: str) -> Callable[[FunctionT], FunctionT]:
    """Create a decorator that registers a postprocessor.

    The ``postprocess`` module of each subpackage of ``docmm.processing.table`` is imported
    automatically. A postprocessor defined elsewhere must be imported before its model is loaded.

    Args:
        name: The value of the model's ``postprocessor`` key.

    Returns:
        The decorator. It raises ``KeyError`` if ``name`` is already registered.
    """

    def register_function(function: FunctionT) -> FunctionT:
        if name in _POSTPROCESSORS:
            raise KeyError(f'postprocessor {name!r} is already registered')
        _POSTPROCESSORS[name] = function
        return function

    return register_function


def _import_builtin_postprocessors() -> None:
    for package in pkgutil.iter_modules([str(Path(__file__).parent)], f'{__package__}.'):
        module_name = f'{package.name}.postprocess'
        if package.ispkg and importlib.util.find_spec(module_name):
            importlib.import_module(module_name)


def get_postprocessor(name: str) -> Postprocessor:
    """Look up a postprocessor.

    Args:
        name: The value of the model's ``postprocessor`` key.

    Returns:
        The registered function.

    Raises:
        ModelError: ``name`` is not registered.
    """
    if name not in _POSTPROCESSORS:
        _import_builtin_postprocessors()
    if name not in _POSTPROCESSORS:
        raise ModelError(f'postprocessor must be one of {sorted(_POSTPROCESSORS)}, got {name!r}')
    return _POSTPROCESSORS[name]
