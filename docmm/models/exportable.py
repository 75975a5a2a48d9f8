"""The base class of models whose inference consists of graphs that can be exported to ONNX."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import override

import numpy as np
import torch
from mmengine.model import BaseModel
from torch import Tensor

from docmm.runtime.backend import InferenceBackend, NumpyOps


@dataclass
class ExportSpec:
    """One graph of a model, with the inputs needed to trace it.

    Attributes:
        function: A function from tensors to a tuple of tensors.
        inputs: For each argument, an example tensor and its dynamic axes.
    """

    function: Callable[..., tuple[Tensor, ...]]
    inputs: list[tuple[Tensor, tuple[int, ...]]]


class TorchOps(NumpyOps):
    """The array operations for torch.

    Args:
        device: The device on which tensors are created.
    """

    lib = torch

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @property
    @override
    def sync_interval(self) -> int:
        return 1 if self.device.type == 'cpu' else 8

    @property
    @override
    def batch_size_multiplier(self) -> int:
        return 1 if self.device.type == 'cpu' else 16

    @override
    def to_device(self, array: np.ndarray | Tensor) -> Tensor:
        if isinstance(array, Tensor):
            return array
        needs_downcast = self.device.type == 'mps' and array.dtype == np.float64  # not supported
        dtype = torch.float32 if needs_downcast else None
        return torch.tensor(array, dtype=dtype, device=self.device)

    @override
    def to_numpy(self, array: Tensor) -> np.ndarray:
        return array.cpu().numpy()

    @override
    def get_topk_indices(self, values: Tensor, k: int) -> Tensor:
        return values.topk(k).indices


class ExportableModel(BaseModel, InferenceBackend):
    """A model that is its own backend: it runs its graphs on torch, for ``predict`` and GPUs."""

    @abstractmethod
    def get_export_specs(self) -> dict[str, ExportSpec]:
        """Describe the model's graphs.

        Returns:
            The specification of each graph, by graph name.
        """

    @property
    @override
    def ops(self) -> TorchOps:
        return TorchOps(next(self.parameters()).device)

    @override
    def get_function(self, name: str) -> Callable[..., list[Tensor]]:
        function = self.get_export_specs()[name].function
        to_device = self.ops.to_device

        @torch.no_grad()
        def run_graph(*inputs: np.ndarray | Tensor) -> list[Tensor]:
            try:
                outputs = function(*map(to_device, inputs))
                return [
                    output.float() if output.is_floating_point() else output for output in outputs
                ]
            except torch.cuda.OutOfMemoryError:
                raise MemoryError("the GPU is out of memory; set device to 'cpu'") from None

        return run_graph
