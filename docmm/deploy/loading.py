"""Loads a trained model on the backend for its device. Inferencers import torch only from here."""

import ctypes
import os
from functools import cached_property
from pathlib import Path
from typing import Any, override

from docmm.errors import ModelError, OptionError
from docmm.runtime.backend import InferenceBackend
from docmm.runtime.onnx_runtime import OnnxBackend
from docmm.weights.format import find_weights, read_header
from docmm.weights.migrations import upgrade_format_1

from .onnx_cache import load_cached_onnx


class _Format1OnnxBackend(OnnxBackend):
    """An ONNX export of weights format 1, whose settings are upgraded when they are read."""

    def __init__(self, directory: Path, header: dict[str, Any]) -> None:
        self._header = header
        super().__init__(directory)

    @cached_property
    @override
    def settings(self) -> dict[str, Any]:
        stored = {**self._header, 'settings': super().settings}
        upgrade_format_1(stored)
        return stored['settings']


def _find_task_weights(model: str | Path, task: str) -> Path:
    path = find_weights(model)
    actual_task = read_header(path)['task']
    if actual_task != task:
        raise ModelError(f'{model}: a model for {actual_task}, but one for {task} is needed')
    return path


def _get_default_device() -> str:
    """Select CUDA if it is available. Without NVIDIA's driver, torch is not imported."""
    try:
        ctypes.CDLL('nvcuda.dll' if os.name == 'nt' else 'libcuda.so.1')
    except OSError:
        return 'cpu'
    import torch

    return 'cuda' if torch.cuda.is_available() else 'cpu'


def get_pipeline_step(model: str | Path, name: str) -> dict[str, Any]:
    """Get the config of one transform in a model's test pipeline.

    Args:
        model: The name of a pretrained model, or the path of an export.
        name: The transform's registered type, without a scope.

    Returns:
        The config of the first transform of that type.

    Raises:
        ModelError: The pipeline has no such transform.
    """
    for step in read_header(find_weights(model))['pipeline']:
        if step['type'].rpartition('.')[2] == name:
            return step
    raise ModelError(f'{model}: the test pipeline has no {name} transform')


def load_torch_model(model: str | Path, task: str, device: str | None = None) -> tuple[Any, Any]:
    """Load a model on torch, whatever the device.

    Args:
        model: The name of a pretrained model, or the path of a weights file.
        task: The task that the model must have.
        device: A torch device name. Defaults to CUDA if it is available.

    Returns:
        The model, in evaluation mode, and its test pipeline.

    Raises:
        ModelError: The model is for another task.
        OptionError: The device is invalid or unavailable.
    """
    from .export import load_exported_model

    path = _find_task_weights(model, task)
    device = device or _get_default_device()
    torch_model, pipeline = load_exported_model(path)
    try:
        return torch_model.to(device), pipeline
    except (RuntimeError, AssertionError) as error:
        raise OptionError(f'device {device}: {str(error).splitlines()[0]}', 'device') from None


def load_backend(model: str | Path, task: str, device: str | None = None) -> InferenceBackend:
    """Load a model for inference.

    Args:
        model: The name of a pretrained model, or the path of a weights file or an ONNX export.
        task: The task that the model must have.
        device: A torch device name. Defaults to CUDA if it is available, except for an ONNX
            export, which runs only on a CPU.

    Returns:
        An ONNX Runtime backend on a CPU, and the torch model on any other device.

    Raises:
        ModelError: The model is for another task.
        OptionError: The device is invalid or unavailable.
    """
    path = _find_task_weights(model, task)
    if path.is_dir() and device in (None, 'cpu'):
        header = read_header(path)
        return _Format1OnnxBackend(path, header) if header['version'] == 1 else OnnxBackend(path)
    device = device or _get_default_device()
    if device == 'cpu':
        return load_cached_onnx(path)
    torch_model, _ = load_torch_model(model, task, device)
    return torch_model
