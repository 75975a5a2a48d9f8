"""Mixed-precision training on an accelerator or a CPU."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, override

import torch
from mmengine.device import get_device
from mmengine.logging import print_log
from mmengine.optim import AmpOptimWrapper

from docmm.registry import OPTIM_WRAPPERS

from .scalars import OptimWrapper

_BF16_DTYPES = ('bfloat16', torch.bfloat16)


def has_cpu_bf16() -> bool:
    """Check for native bf16 support. A CPU without it emulates bf16, which is slower than fp32.

    Returns:
        Whether the CPU has AVX-512 BF16 or AMX instructions.
    """
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


@cache
def has_native_bf16(device: torch.device) -> bool:
    """Check whether a device has bf16 instructions.

    Args:
        device: A CUDA device. Any other value selects the CPU.

    Returns:
        Whether the GPU has compute capability 8 or higher, or the result of :func:`has_cpu_bf16`.
    """
    if device.type == 'cuda':
        major_version, _ = torch.cuda.get_device_capability(device)
        return major_version >= 8
    return has_cpu_bf16()


class Bf16OptimWrapper(OptimWrapper):
    """Runs the forward pass in bf16, whose exponent range needs no loss scaling.

    Args:
        device_type: ``cpu`` or ``cuda``.
        **kwargs: The arguments of ``OptimWrapper``.
    """

    def __init__(self, device_type: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.device_type = device_type

    @override
    @contextmanager
    def optim_context(self, model: torch.nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast(self.device_type, torch.bfloat16):
            yield


class LossScalingOptimWrapper(AmpOptimWrapper, OptimWrapper):
    """mmengine's fp16 wrapper, except that the gradient norm is read only when it is logged."""


@OPTIM_WRAPPERS.register_module(name='AmpOptimWrapper')
def build_amp_optim_wrapper(
    loss_scale: Any = 'dynamic', dtype: Any = None, **kwargs: Any
) -> OptimWrapper:
    """Build the mixed-precision wrapper for the current device.

    Args:
        loss_scale: As for mmengine's ``AmpOptimWrapper``. Ignored with bf16 on CUDA, and on a CPU.
        dtype: The autocast type. ``bfloat16`` forces bf16 even where it is emulated, and
            ``float16`` forces fp16 on an accelerator.
        **kwargs: The arguments of ``OptimWrapper``.

    Returns:
        A bf16 wrapper on CUDA or a CPU, if the device supports bf16. Otherwise a wrapper with loss
        scaling on an accelerator, and an fp32 wrapper on a CPU or MPS.
    """
    device_type = get_device()
    if device_type in ('cpu', 'mps'):
        if dtype in _BF16_DTYPES or has_cpu_bf16():
            return Bf16OptimWrapper('cpu', **kwargs)
        print_log('This CPU does not support bf16; training in fp32.', 'current', logging.WARNING)
        return OptimWrapper(**kwargs)
    if device_type == 'cuda' and (
        dtype in _BF16_DTYPES or (dtype is None and has_native_bf16(torch.device('cuda')))
    ):
        return Bf16OptimWrapper('cuda', **kwargs)
    return LossScalingOptimWrapper(loss_scale=loss_scale, dtype=dtype, **kwargs)
