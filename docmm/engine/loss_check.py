"""The hook that stops a diverged run."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, override

from mmengine.dist import all_gather_object
from mmengine.hooks import CheckpointHook, Hook, LoggerHook
from mmengine.runner import Runner

from docmm.errors import ModelError
from docmm.registry import HOOKS

from .checks import unwrap_model
from .scalars import MAX_PENDING_ITERATIONS, Scalar, copy_scalar, read_scalars


class _Step(NamedTuple):
    iteration: int
    losses: dict[str, Scalar]
    sample_names: list[str]


class _Divergence(NamedTuple):
    iteration: int
    message: str


def _is_logged_or_saved(runner: Runner, batch_index: int) -> bool:
    for hook in runner.hooks:
        if isinstance(hook, LoggerHook) and hook.every_n_inner_iters(batch_index, hook.interval):
            return True
        if (
            isinstance(hook, CheckpointHook)
            and not hook.by_epoch
            and hook.every_n_train_iters(runner, hook.interval, hook.save_begin)
        ):
            return True
    return runner.iter + 1 == runner.max_iters


@HOOKS.register_module()
class LossCheckHook(Hook):
    """Raises ``ModelError`` for the first non-finite loss, before diverged weights are saved.

    The losses stay on the device until the next log line, validation or checkpoint. All processes
    then raise the same error.
    """

    priority = 'LOW'  # Before `CheckpointHook`, and after any hook that shortens the run.

    def __init__(self) -> None:
        self._pending_steps: list[_Step] = []

    @override
    def before_train(self, runner: Runner) -> None:
        # mmengine has no hook for exceptions.
        loop = runner.train_loop
        loop.run_iter = self._report_divergence()(loop.run_iter)

    @override
    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        losses = {name: copy_scalar(value) for name, value in outputs.items()}
        sample_names = [str(sample.get('img_path')) for sample in data_batch['data_samples']]
        self._pending_steps.append(_Step(runner.iter + 1, losses, sample_names))
        is_full = len(self._pending_steps) >= MAX_PENDING_ITERATIONS
        if is_full or _is_logged_or_saved(runner, batch_idx):
            self._check_all_processes()

    @override
    def after_train_epoch(self, runner: Runner) -> None:
        self._check_all_processes()

    @override
    def before_val(self, runner: Runner) -> None:
        self._check_all_processes()

    @override
    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        # Only the main process runs this. Another hook may save at any iteration.
        if divergence := self._find_divergence():
            raise ModelError(divergence.message)
        # A finite loss can have a non-finite gradient.
        for name, parameter in unwrap_model(runner.model).named_parameters():
            if not checkpoint['state_dict'].get(name, parameter).isfinite().all():
                raise ModelError(
                    f'iteration {checkpoint["meta"]["iter"]}: non-finite weights in {name}, so no '
                    'checkpoint was saved. Check the learning rate'
                )

    def _find_divergence(self) -> _Divergence | None:
        """Find the first non-finite loss of this process since the last check."""
        totals = read_scalars([step.losses['loss'] for step in self._pending_steps])
        for step, total in zip(self._pending_steps, totals, strict=True):
            if math.isfinite(total):
                continue
            values = dict(zip(step.losses, read_scalars([*step.losses.values()]), strict=True))
            names = [name for name, value in values.items() if not math.isfinite(value)]
            term_names = [name for name in names if name != 'loss'] or names
            message = (
                f'iteration {step.iteration}: non-finite loss: {", ".join(term_names)}. Check the '
                f'learning rate, and the samples {", ".join(step.sample_names)}'
            )
            return _Divergence(step.iteration, message)
        return None

    def _check_all_processes(self) -> None:
        if not self._pending_steps:
            return
        # The other processes diverge one iteration after the process with the faulty samples.
        divergences = list(filter(None, all_gather_object(self._find_divergence())))
        self._pending_steps = []
        if divergences:
            raise ModelError(min(divergences).message)

    @contextmanager
    def _report_divergence(self) -> Iterator[None]:
        """Report a pending non-finite loss instead of the exception that it causes later."""
        try:
            yield
        except Exception as error:
            divergence = None
            with suppress(RuntimeError):  # After a CUDA error, no tensor can be read.
                divergence = self._find_divergence()
            if divergence:
                raise ModelError(divergence.message) from error
            raise
