"""Export helpers for models that use an mmdet data preprocessor."""

from typing import Any

import torch
from torch import Tensor

from .exportable import ExportableModel


def get_input_settings(model: ExportableModel) -> dict[str, Any]:
    """Describe a model's data preprocessor, for inference without torch.

    Args:
        model: A model with a ``DetDataPreprocessor``.

    Returns:
        The settings ``mean``, ``std``, ``pad_size_divisor`` and ``reverse_channels``.
    """
    preprocessor = model.data_preprocessor
    return {
        'mean': preprocessor.mean.flatten().tolist(),
        'std': preprocessor.std.flatten().tolist(),
        'pad_size_divisor': preprocessor.pad_size_divisor,
        'reverse_channels': preprocessor._channel_conversion,
    }


def make_example_inputs(model: ExportableModel) -> list[tuple[Tensor, tuple[int, ...]]]:
    """Create the inputs with which a detection graph is traced.

    Args:
        model: A model whose settings include those of :func:`get_input_settings`.

    Returns:
        ``(example, dynamic axes)`` for an image batch of shape ``(1, channels, height, width)``,
        and for the box limits ``(width, height, width, height)``.
    """
    image = torch.ones(1, len(model.settings['mean']), 64, 96)
    box_limits = torch.tensor([96.0, 64] * 2)
    return [(image, (2, 3)), (box_limits, ())]
