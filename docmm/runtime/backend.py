"""The runtime-independent interface through which pre- and postprocessing call a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

type Array = Any
"""A runtime's native array: a NumPy array, or a torch tensor on any device."""


class NumpyOps:
    """The array operations that differ between runtimes, implemented for NumPy."""

    lib: Any = np
    """The array namespace. It provides ``concatenate``, ``log``, ``tile`` and ``where``."""

    @property
    def sync_interval(self) -> int:
        """The number of decoding steps between calls of :meth:`to_numpy`, which synchronize."""
        return 1

    @property
    def batch_size_multiplier(self) -> int:
        """The factor applied to the default CPU batch size: 1 on a CPU, 16 on an accelerator."""
        return 1

    def to_device(self, array: np.ndarray | Array) -> Array:
        """Transfer an array to the device.

        Args:
            array: A NumPy array, or a native array, which is returned unchanged.

        Returns:
            A native array. It may share memory with ``array``.
        """
        return array

    def to_numpy(self, array: Array) -> np.ndarray:
        """Transfer an array to the host, after waiting for the device.

        Args:
            array: A native array.

        Returns:
            A NumPy array. It may share memory with ``array``.
        """
        return array

    def get_topk_indices(self, values: Array, k: int) -> Array:
        """Find the largest values of each row.

        Args:
            values: Shape ``(rows, columns)``.
            k: The number of values to select per row.

        Returns:
            Column indices in descending order of value, shape ``(rows, k)``.
        """
        if k == 1:
            return values.argmax(1)[:, None]
        columns = values.argpartition(-k)[:, -k:]
        rows = np.arange(len(values))[:, None]
        return columns[rows, np.lexsort((columns, -values[rows, columns]))]


class InferenceBackend(ABC):
    """A model as a set of named graphs, each a function from arrays to arrays."""

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The JSON-serializable parameters of the model's pre- and postprocessing."""

    @property
    def ops(self) -> NumpyOps:
        """The array operations of this runtime."""
        return NumpyOps()

    @abstractmethod
    def get_function(self, name: str) -> Callable[..., Sequence[Array]]:
        """Look up a graph.

        Args:
            name: The graph's name.

        Returns:
            A function that takes NumPy or native arrays, and returns native arrays.
        """

    def run(self, name: str, *inputs: np.ndarray | Array) -> list[np.ndarray]:
        """Run a graph and transfer its outputs to the host.

        Args:
            name: The graph's name.
            *inputs: NumPy or native arrays.

        Returns:
            The graph's outputs.
        """
        outputs = self.get_function(name)(*inputs)
        return list(map(self.ops.to_numpy, outputs))
