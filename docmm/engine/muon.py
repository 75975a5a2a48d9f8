"""The Muon optimizer.

torch's and timm's implementations orthogonalize in bf16, which many CPUs only emulate. torch's also
rejects convolution kernels.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, override

import torch
from torch import Tensor

from docmm.registry import OPTIMIZERS

from .amp import has_native_bf16

_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_ADAMW_UPDATE_RMS = 0.2
_ADAMW_EPSILON = 1e-8
_MIN_MATRIX_SIDE = 16
# An LSTM stacks its gates in one tall matrix. Orthogonalizing them separately is much cheaper.
_MIN_ROWS_TO_SPLIT = 1024
_LSTM_GATE_COUNT = 4


class _UpdateOptions(NamedTuple):
    """What parameters must have in common to be updated by the same ``foreach`` operations."""

    is_matrix: bool
    lr: float
    weight_decay: float
    beta1: float
    beta2: float
    step: int


def _is_matrix(parameter: Tensor) -> bool:
    if parameter.ndim < 2:
        return False
    row_count = len(parameter)
    return min(row_count, parameter.numel() // row_count) >= _MIN_MATRIX_SIDE


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move all singular values close to 1 by Newton-Schulz iteration, in bf16 where it is native.

    Args:
        matrices: Shape ``(n, rows, columns)``.

    Returns:
        Approximately semi-orthogonal matrices of the same shape and dtype.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if has_native_bf16(x.device):
        x = x.bfloat16()
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.baddbmm(x, polynomial, x, beta=linear)
    return x.to(matrices.dtype)


@OPTIMIZERS.register_module()
class Muon(torch.optim.Optimizer):
    """Orthogonalized Nesterov momentum for weight matrices and kernels, and AdamW for the rest.

    Updates are scaled to the typical RMS of AdamW's, so one learning rate serves both. Biases,
    norms and layers with fewer than 16 inputs or outputs use AdamW, without weight decay.

    Args:
        params: Parameters or parameter groups.
        lr: The learning rate.
        weight_decay: The decoupled weight decay of matrices and kernels.
        betas: The decay rates of the momentum and of AdamW's second moment.
    """

    def __init__(
        self,
        params: Iterable,
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.99),
    ) -> None:
        super().__init__(params, {'lr': lr, 'weight_decay': weight_decay, 'betas': tuple(betas)})

    @override
    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        # Kernel launches dominate the time on a GPU, so each operation covers many parameters.
        parameters_by_options = defaultdict(list)
        for group in self.param_groups:
            beta1, beta2 = group['betas']
            for parameter in group['params']:
                if parameter.grad is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state.update(step=0, exp_avg=torch.zeros_like(parameter))
                state['step'] += 1
                options = _UpdateOptions(
                    is_matrix=_is_matrix(parameter),
                    lr=group['lr'],
                    weight_decay=group['weight_decay'],
                    beta1=beta1,
                    beta2=beta2,
                    step=state['step'],
                )
                parameters_by_options[options].append(parameter)
        for options, parameters in parameters_by_options.items():
            gradients = [parameter.grad for parameter in parameters]
            exp_avgs = [self.state[parameter]['exp_avg'] for parameter in parameters]
            torch._foreach_lerp_(exp_avgs, gradients, 1 - options.beta1)
            apply_update = self._apply_muon if options.is_matrix else self._apply_adamw
            apply_update(parameters, gradients, exp_avgs, options)
        return loss

    def _apply_muon(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        exp_avgs: list[Tensor],
        options: _UpdateOptions,
    ) -> None:
        torch._foreach_mul_(parameters, 1 - options.lr * options.weight_decay)
        directions = torch._foreach_lerp(gradients, exp_avgs, options.beta1)
        blocks_by_shape = defaultdict(list)
        for parameter, direction in zip(parameters, directions, strict=True):
            is_tall = parameter.ndim == 2 and len(parameter) >= _MIN_ROWS_TO_SPLIT
            block_count = _LSTM_GATE_COUNT if is_tall else 1
            for parameter_block, direction_block in zip(
                parameter.chunk(block_count), direction.flatten(1).chunk(block_count), strict=True
            ):
                blocks_by_shape[direction_block.shape].append((parameter_block, direction_block))
        for shape, blocks in blocks_by_shape.items():
            parameter_blocks, direction_blocks = zip(*blocks, strict=True)
            updates = orthogonalize_matrices(torch.stack(direction_blocks))
            step_size = options.lr * _ADAMW_UPDATE_RMS * max(shape) ** 0.5
            for parameter_block, update in zip(parameter_blocks, updates, strict=True):
                parameter_block.sub_(update.reshape(parameter_block.shape), alpha=step_size)

    def _apply_adamw(
        self,
        parameters: list[Tensor],
        gradients: list[Tensor],
        exp_avgs: list[Tensor],
        options: _UpdateOptions,
    ) -> None:
        states = [self.state[parameter] for parameter in parameters]
        for state in states:
            if 'exp_avg_sq' not in state:
                state['exp_avg_sq'] = torch.zeros_like(state['exp_avg'])
        exp_avg_sqs = [state['exp_avg_sq'] for state in states]
        squared_gradients = torch._foreach_mul(gradients, gradients)
        torch._foreach_lerp_(exp_avg_sqs, squared_gradients, 1 - options.beta2)
        bias_correction1 = 1 - options.beta1**options.step
        bias_correction2 = 1 - options.beta2**options.step
        denominators = torch._foreach_sqrt(torch._foreach_div(exp_avg_sqs, bias_correction2))
        torch._foreach_add_(denominators, _ADAMW_EPSILON)
        torch._foreach_addcdiv_(parameters, exp_avgs, denominators, -options.lr / bias_correction1)
