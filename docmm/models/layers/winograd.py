"""Winograd convolution for CPUs in fp32, with a fifth of the multiplications on wide layers.

The algorithm evaluates the kernel and tiles of the input at a few points, multiplies there, and
interpolates. cuDNN applies it automatically; torch's CPU kernels do not. The relative error is
about 1e-4, less than that of TF32, the default on GPUs.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple, Self, override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_INTERPOLATION_POINTS = (0, 1, -1, 0.5, -0.5, 2, -2, 0.75, -4 / 3, 4 / 3, -0.75)
_OUTPUT_TILE_SIZES = {1: 1, 3: 7, 7: 6}  # along one axis, by the kernel size on that axis
# Below these limits, the transforms cost more time than they save.
_MIN_CHANNELS = 128
_MIN_PIXELS = 1000
_MAX_CHUNK_ELEMENTS = 3 << 20  # transformed at once; few enough to fit in the cache


class _AxisTransforms(NamedTuple):
    input: Tensor
    kernel: Tensor
    output: Tensor


@cache
def _build_transforms(kernel_size: int) -> _AxisTransforms:
    output_size = _OUTPUT_TILE_SIZES[kernel_size]
    input_size = output_size + kernel_size - 1

    def build_vandermonde_matrix(column_count: int) -> np.ndarray:
        points = _INTERPOLATION_POINTS[: input_size - 1]
        row_at_infinity = np.eye(column_count)[-1:]
        return np.vstack([np.vander(points, column_count, increasing=True), row_at_infinity])

    matrices = (
        np.linalg.inv(build_vandermonde_matrix(input_size)).T,
        build_vandermonde_matrix(kernel_size),
        build_vandermonde_matrix(output_size).T,
    )
    with torch.inference_mode(False):  # The cached tensors may later be used in training.
        return _AxisTransforms(*(torch.tensor(matrix, dtype=torch.float32) for matrix in matrices))


def _apply_transforms(values: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Multiply the first two axes of ``values`` by the vertical and the horizontal matrix."""
    vertical, horizontal = matrices
    flattened = values.flatten(2)
    if len(vertical) > 1:
        flattened = (vertical @ flattened.flatten(1)).unflatten(1, flattened.shape[1:])
    result = torch.bmm(horizontal.expand(len(flattened), -1, -1), flattened)
    return result.unflatten(2, values.shape[2:])


def _split_evenly(length: int, max_size: int) -> list[slice]:
    size = math.ceil(length / math.ceil(length / max_size))
    return [slice(start, start + size) for start in range(0, length, size)]


class _Tiling:
    """The partition of a batch of shape ``(N, H, W, C)`` into tiles, and of tiles into chunks."""

    def __init__(self, shape: torch.Size, kernel_size: tuple[int, ...]) -> None:
        batch_size, self.height, self.width, channels = shape
        self.halo = [size // 2 for size in kernel_size]
        self.output_tile_shape = [_OUTPUT_TILE_SIZES[size] for size in kernel_size]
        self.input_tile_shape = [_OUTPUT_TILE_SIZES[size] + size - 1 for size in kernel_size]
        transforms = [_build_transforms(size) for size in kernel_size]
        self.input_transforms = [axis.input for axis in transforms]
        self.kernel_transforms = [axis.kernel for axis in transforms]
        self.output_transforms = [axis.output for axis in transforms]

        tile_height, tile_width = self.output_tile_shape
        row_count = math.ceil(self.height / tile_height)
        column_count = math.ceil(self.width / tile_width)
        self.padded_shape = (batch_size, row_count * tile_height, column_count * tile_width)
        row_elements = math.prod(self.input_tile_shape) * column_count * channels
        max_chunk_rows = max(_MAX_CHUNK_ELEMENTS // row_elements, 1)
        batch_slices = _split_evenly(batch_size, max(max_chunk_rows // row_count, 1))
        row_slices = _split_evenly(row_count, max_chunk_rows)
        self.chunks = [
            (slice(None), slice(None), *slices) for slices in product(batch_slices, row_slices)
        ]

    def pad_to_tiles(self, x: Tensor, with_halo: bool) -> Tensor:
        """Pad to a whole number of tiles, and optionally by the kernel radius."""
        top, left = self.halo if with_halo else (0, 0)
        bottom = self.padded_shape[1] - self.height
        right = self.padded_shape[2] - self.width
        if not (with_halo or bottom or right):
            return x
        return F.pad(x, (0, 0, left, left + right, top, top + bottom))

    def view_as_tiles(self, padded: Tensor, with_halo: bool) -> Tensor:
        """Return a view of shape ``(tile height, tile width, N, rows, columns, C)``."""
        height, width = self.input_tile_shape if with_halo else self.output_tile_shape
        stride_y, stride_x = self.output_tile_shape
        windows = padded.unfold(1, height, stride_y).unfold(2, width, stride_x)
        return windows.permute(4, 5, 0, 1, 2, 3)

    def accumulate_tiles(self, target: Tensor, tiles: Tensor) -> None:
        """Add to a view of overlapping tiles, in slices that have no internal overlap."""
        axis_slices = ((slice(size), slice(size, None)) for size in self.output_tile_shape)
        for index in product(*axis_slices):
            target[index].add_(tiles[index])


class _WinogradFunction(torch.autograd.Function):
    @staticmethod
    @override
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, requires_grad: bool
    ) -> Tensor:
        x = x.permute(0, 2, 3, 1)
        tiling = _Tiling(x.shape, tuple(weight.shape[2:]))
        ctx.tiling = tiling
        kernel = _apply_transforms(weight.permute(2, 3, 0, 1), tiling.kernel_transforms)
        kernel = kernel.flatten(0, 1)
        batch_size, height, width = tiling.padded_shape
        output = torch.empty(
            batch_size, len(weight), height, width, memory_format=torch.channels_last
        )
        input_tiles = tiling.view_as_tiles(tiling.pad_to_tiles(x, with_halo=True), with_halo=True)
        output_tiles = tiling.view_as_tiles(output.permute(0, 2, 3, 1), with_halo=False)
        saved_inputs = []
        for chunk in tiling.chunks:
            inputs = _apply_transforms(input_tiles[chunk], tiling.input_transforms)
            inputs = inputs.flatten(0, 1).flatten(1, 3)
            products = torch.bmm(inputs, kernel.mT).unflatten(0, tiling.input_tile_shape)
            if bias is not None:  # The value at the point 1 has weight 1 in every output.
                products[min(1, tiling.input_tile_shape[0] - 1), 1] += bias
            tiles = _apply_transforms(products, tiling.output_transforms)
            output_tiles[chunk] = tiles.view(output_tiles[chunk].shape)
            if requires_grad:
                saved_inputs.append(inputs)
        ctx.save_for_backward(kernel, *saved_inputs)
        if (height, width) == (tiling.height, tiling.width):
            return output
        return output[..., : tiling.height, : tiling.width].clone(memory_format=torch.channels_last)

    @staticmethod
    @override
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        # Every step of the forward pass is linear, so this applies their transposes in reverse.
        kernel, *saved_inputs = ctx.saved_tensors
        tiling = ctx.tiling
        grad_output = grad_output.permute(0, 2, 3, 1)
        input_adjoints = [matrix.T for matrix in tiling.input_transforms]
        kernel_adjoints = [matrix.T for matrix in tiling.kernel_transforms]
        output_adjoints = [matrix.T for matrix in tiling.output_transforms]
        batch_size, height, width = tiling.padded_shape
        top, left = tiling.halo
        grad_input = grad_output.new_zeros(
            batch_size, height + 2 * top, width + 2 * left, kernel.shape[2]
        )
        grad_kernel = torch.empty_like(kernel)
        padded_grad_output = tiling.pad_to_tiles(grad_output, with_halo=False)
        grad_output_tiles = tiling.view_as_tiles(padded_grad_output, with_halo=False)
        grad_input_tiles = tiling.view_as_tiles(grad_input, with_halo=True)
        for index, (chunk, inputs) in enumerate(zip(tiling.chunks, saved_inputs, strict=True)):
            grad_products = _apply_transforms(grad_output_tiles[chunk], output_adjoints)
            grad_products = grad_products.flatten(0, 1).flatten(1, 3)
            grad_kernel.baddbmm_(grad_products.mT, inputs, beta=min(index, 1))
            tiles = torch.bmm(grad_products, kernel).unflatten(0, tiling.input_tile_shape)
            tiles = _apply_transforms(tiles, input_adjoints)
            target = grad_input_tiles[chunk]
            tiling.accumulate_tiles(target, tiles.view(target.shape))
        grad_input = grad_input[:, top : top + tiling.height, left : left + tiling.width]
        grad_kernel = grad_kernel.unflatten(0, tiling.input_tile_shape)
        grad_weight = _apply_transforms(grad_kernel, kernel_adjoints)
        grad_bias = grad_output.sum((0, 1, 2)) if ctx.needs_input_grad[2] else None
        return grad_input.permute(0, 3, 1, 2), grad_weight.permute(2, 3, 0, 1), grad_bias, None


class WinogradConv2d(nn.Conv2d):
    """Falls back to direct convolution on a GPU, under autocast or tracing, and on small inputs."""

    @classmethod
    def from_conv(cls, conv: nn.Conv2d) -> Self:
        """Create the replacement of a layer, without drawing random numbers.

        Args:
            conv: A 3x3 or 1x7 convolution with stride 1 that preserves the spatial size.

        Returns:
            A layer that shares the parameters of ``conv``.
        """
        height, width = conv.kernel_size
        layer = cls(
            conv.in_channels,
            conv.out_channels,
            (height, width),
            padding=(height // 2, width // 2),
            device='meta',
        )
        layer.weight = conv.weight
        layer.bias = conv.bias
        return layer.train(conv.training)

    @override
    def forward(self, input: Tensor) -> Tensor:
        is_supported = (
            input.device.type == 'cpu'
            and input.dtype == torch.float32
            and not torch.is_autocast_enabled('cpu')
            and not torch.jit.is_tracing()
        )
        if not is_supported or input[:, 0].numel() < _MIN_PIXELS:
            return super().forward(input)
        return _WinogradFunction.apply(input, self.weight, self.bias, torch.is_grad_enabled())


def _is_convertible(conv: nn.Conv2d) -> bool:
    return (
        type(conv).__name__ == 'Conv2d'  # torch's class or mmcv's wrapper, but no other subclass
        and conv.kernel_size in ((3, 3), (1, 7))
        and conv.padding == tuple(size // 2 for size in conv.kernel_size)
        and conv.padding_mode == 'zeros'
        and conv.stride == conv.dilation == (1, 1)
        and conv.groups == 1
        and min(conv.in_channels, conv.out_channels) >= _MIN_CHANNELS
    )


def convert_to_winograd(module: nn.Module) -> nn.Module:
    """Replace the convolutions that Winograd's algorithm accelerates.

    Parameters keep their identity, names and order.

    Args:
        module: A model, whose submodules are replaced in place, or a single convolution.

    Returns:
        ``module``, or its replacement if it is itself such a convolution.
    """
    if isinstance(module, nn.Conv2d) and _is_convertible(module):
        return WinogradConv2d.from_conv(module)
    for name, child in list(module.named_children()):
        module.add_module(name, convert_to_winograd(child))
    return module
