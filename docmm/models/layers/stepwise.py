"""A matrix product for recurrences, whose weight gradient is computed once for all time steps.

Autograd would allocate and accumulate a full weight gradient at each step, which costs more than
the step itself.
"""

from typing import Any, override

import torch
from torch import Tensor


class _DeferredWeightGradient(torch.autograd.Function):
    """The identity on ``offsets``, whose gradient equals that of the outputs of all the steps."""

    @staticmethod
    @override
    def forward(ctx: Any, offsets: Tensor, weight: Tensor, step_inputs: list[Tensor]) -> Tensor:
        ctx.step_inputs = step_inputs  # Filled by the steps, before the backward pass.
        ctx.is_weight_shared = weight.ndim == 2
        return offsets.view_as(offsets)

    @staticmethod
    @override
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:  # type: ignore[override]
        inputs = torch.cat(ctx.step_inputs, 1)
        output_gradient = gradient.to(inputs.dtype)
        if ctx.is_weight_shared:
            weight_gradient = inputs.flatten(0, 1).T @ output_gradient.flatten(0, 1)
        else:
            weight_gradient = inputs.mT @ output_gradient
        return gradient, weight_gradient, None


class StepwiseProduct:
    """An affine map that must be called exactly once for each time step.

    Args:
        weight: Shape ``(in_features, out_features)`` or ``(batch, in_features, out_features)``.
            The products are computed in its dtype.
        offsets: Shape ``(batch, steps, out_features)``.
    """

    def __init__(self, weight: Tensor, offsets: Tensor) -> None:
        self._weight = weight.detach().contiguous()
        self._step_inputs: list[Tensor] = []
        offsets = _DeferredWeightGradient.apply(offsets, weight, self._step_inputs)
        self._step_offsets = iter(offsets.split(1, 1))

    def __call__(self, inputs: Tensor) -> Tensor:
        """Compute the next step.

        Args:
            inputs: Shape ``(batch, 1, in_features)``.

        Returns:
            ``inputs @ weight + offsets[:, step]``, shape ``(batch, 1, out_features)``.
        """
        inputs = inputs.to(self._weight.dtype)
        self._step_inputs.append(inputs.detach())
        return inputs @ self._weight + next(self._step_offsets)
