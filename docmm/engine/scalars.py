"""Logged scalars that stay on the device until they are read.

Reading a tensor waits for all queued kernels, so a read in every iteration leaves a GPU idle.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, override

import numpy as np
import torch
from mmengine import hooks, optim
from mmengine.logging import HistoryBuffer, MessageHub
from mmengine.runner import Runner
from torch import Tensor

from docmm.registry import HOOKS, OPTIM_WRAPPERS

MAX_PENDING_ITERATIONS = 1000
"""The number of iterations after which scalars are read even if nothing logs them."""

type Scalar = Tensor | float


def copy_scalar(value: Any) -> Scalar:
    """Copy a scalar without reading it. A replayed CUDA graph would overwrite the original.

    Args:
        value: A number, or a tensor or array with one element.

    Returns:
        A number, or a detached tensor of shape ``()``.
    """
    if isinstance(value, Tensor):
        return value.detach().reshape(()).clone()
    return np.asarray(value).item()


def read_scalars(values: Sequence[Scalar]) -> list[float]:
    """Convert scalars to numbers, with one transfer for each device and dtype.

    Args:
        values: Results of :func:`copy_scalar`.

    Returns:
        Their values, in order.
    """
    results: list[Any] = list(values)
    indices_by_type = defaultdict(list)
    for index, value in enumerate(values):
        if isinstance(value, Tensor):
            indices_by_type[value.device, value.dtype].append(index)
    for indices in indices_by_type.values():
        numbers = torch.stack([results[index] for index in indices]).tolist()
        for index, number in zip(indices, numbers, strict=True):
            results[index] = number
    return results


class _DeferredHistoryBuffer(HistoryBuffer):
    """Reads its pending values when any statistic accesses the history."""

    def __init__(self, buffer: HistoryBuffer) -> None:
        self.max_length = buffer.max_length
        self._values, self._counts = buffer.data
        self._pending_values: list[Scalar] = []
        self._pending_counts: list[int] = []

    @override
    def update(self, log_val: Scalar, count: int = 1) -> None:
        self._pending_values.append(log_val)
        self._pending_counts.append(count)
        if len(self._pending_values) >= MAX_PENDING_ITERATIONS:
            self._flush_pending_values()

    def _flush_pending_values(self) -> None:
        if not self._pending_values:
            return
        numbers = read_scalars(self._pending_values)
        self._values = np.append(self._values, numbers)[-self.max_length :]
        self._counts = np.append(self._counts, self._pending_counts)[-self.max_length :]
        self._pending_values = []
        self._pending_counts = []

    @property
    def _log_history(self) -> np.ndarray:
        self._flush_pending_values()
        return self._values

    @property
    def _count_history(self) -> np.ndarray:
        self._flush_pending_values()
        return self._counts

    def __deepcopy__(self, memo: dict) -> HistoryBuffer:
        # A checkpoint stores a deep copy, and must contain only mmengine's class.
        return HistoryBuffer(self._log_history, self._count_history, self.max_length)


def log_scalar(message_hub: MessageHub, key: str, value: Any) -> None:
    """Like ``message_hub.update_scalar``, but read a tensor only when its history is accessed.

    Args:
        message_hub: The runner's message hub.
        key: The name of the scalar, such as ``train/loss``.
        value: A number, or a tensor or array with one element.
    """
    buffer = message_hub.log_scalars.get(key)
    if not isinstance(buffer, _DeferredHistoryBuffer):
        message_hub._set_resumed_keys(key, True)
        buffer = _DeferredHistoryBuffer(buffer or HistoryBuffer([], np.zeros(0, int)))
        message_hub.log_scalars[key] = buffer
    buffer.update(copy_scalar(value))


@HOOKS.register_module()
class RuntimeInfoHook(hooks.RuntimeInfoHook):
    """mmengine's hook, except that the losses are read only when they are logged."""

    @override
    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        for name, value in (outputs or {}).items():
            log_scalar(runner.message_hub, f'train/{name}', value)


# The name replaces mmengine's in docmm's scope. The `--amp` of mmocr's and mmdet's scripts requires
# the type to be exactly `OptimWrapper`.
@OPTIM_WRAPPERS.register_module()
class OptimWrapper(optim.OptimWrapper):
    """mmengine's wrapper, except that the gradient norm is read only when it is logged."""

    @override
    def _clip_grad(self) -> None:
        parameters = [
            parameter
            for group in self.optimizer.param_groups
            for parameter in group['params']
            if parameter.requires_grad and parameter.grad is not None
        ]
        if not parameters:
            return
        norm = self.clip_func(parameters, **self.clip_grad_kwargs)
        if norm is not None:  # Clipping by value returns nothing.
            log_scalar(self.message_hub, f'train/{self.grad_name}', norm)
