"""Training within a wall-clock budget."""

import itertools
import math
import time
from collections.abc import Iterator
from typing import Any, override

import torch
from mmengine.dist import get_world_size
from mmengine.hooks import CheckpointHook, ParamSchedulerHook
from mmengine.optim import OptimWrapperDict
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch.utils.data import DataLoader

from docmm.errors import OptionError
from docmm.registry import HOOKS

ELAPSED_TIME_KEY = 'elapsed_seconds'
"""The checkpoint entry that holds the used part of a time budget."""

_MAX_WARMUP_FRACTION = 0.1


class _StoppableLoader:
    """A data loader whose epoch ends when the time budget of ``hook`` has expired."""

    def __init__(self, loader: DataLoader, hook: 'TimeBudgetHook') -> None:
        self._loader = loader
        self._hook = hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        for batch in self._loader:
            yield batch
            if self._hook.is_expired:
                return


def _list_schedulers(runner: Runner) -> list[Any]:
    schedulers = runner.param_schedulers or []
    if isinstance(schedulers, dict):
        return list(itertools.chain.from_iterable(schedulers.values()))
    return schedulers


def _has_accumulated_gradients(runner: Runner) -> bool:
    wrapper = runner.optim_wrapper
    wrappers = wrapper.values() if isinstance(wrapper, OptimWrapperDict) else [wrapper]
    return any(wrapper._inner_count % wrapper._accumulative_counts for wrapper in wrappers)


@HOOKS.register_module()
class TimeBudgetHook(ParamSchedulerHook):
    """Replaces ``ParamSchedulerHook``, and compresses the schedule if it would take too long.

    The schedulers follow the completed fraction of the iterations or of the budget, whichever is
    larger. When the budget is used, the run ends with a checkpoint and validation. All processes
    use the clock of the main one.

    Args:
        max_time: The budget in seconds, which includes the time before a resumed checkpoint. It
            starts at the ``time.monotonic`` value of the message hub's ``start_time``, or
            otherwise when the hook is built.

    Raises:
        OptionError: ``max_time`` is not a positive, finite number.
    """

    priority = 55  # After `ResumeScheduleHook` and the timer, and before the logger.

    def __init__(self, max_time: float) -> None:
        if not isinstance(max_time, int | float) or not 0 < max_time < math.inf:
            raise OptionError(f'max_time must be a positive number of seconds, got {max_time!r}')
        self.max_time = max_time
        self.is_expired = False
        self._start_time = time.monotonic()
        self._resumed_seconds = 0.0
        self._process_group: Any = None

    def _get_elapsed_seconds(self) -> float:
        return self._resumed_seconds + time.monotonic() - self._start_time

    def _broadcast_elapsed_seconds(self) -> float:
        if self._process_group is None:
            return self._get_elapsed_seconds()
        seconds = torch.tensor(self._get_elapsed_seconds(), dtype=torch.float64)
        torch.distributed.broadcast(seconds, 0, self._process_group)
        return seconds.item()

    @override
    def before_run(self, runner: Runner) -> None:
        # Neither the value nor its key belongs in a checkpoint.
        self._start_time = runner.message_hub.pop_info('start_time', self._start_time)
        runner.message_hub._resumed_keys.pop('start_time', None)

    @override
    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if runner._resume:
            self._resumed_seconds = checkpoint.get(ELAPSED_TIME_KEY, 0.0)

    @override
    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        checkpoint[ELAPSED_TIME_KEY] = self._get_elapsed_seconds()

    @override
    def before_train(self, runner: Runner) -> None:
        loop = runner.train_loop
        if self._resumed_seconds >= self.max_time:
            runner.logger.info(f'The checkpoint has used all of max_time={self.max_time:g} s.')
            self.is_expired = True
            loop.stop_training = True
            return
        if get_world_size() > 1:
            # A broadcast through NCCL would have to be read from the GPU in every iteration.
            self._process_group = torch.distributed.new_group(backend='gloo')
        if isinstance(loop, EpochBasedTrainLoop):
            loop.dataloader = _StoppableLoader(loop.dataloader, self)
        self._initial_seconds = self._broadcast_elapsed_seconds()
        self._initial_progress = max(
            runner.iter / runner.max_iters, self._resumed_seconds / self.max_time
        )
        self._progress = self._initial_progress
        self._scheduled_iters = runner.max_iters
        self._scheduled_epochs = runner.max_epochs
        self._step_schedulers(runner, runner.iter, runner.epoch)

    @override
    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        elapsed_seconds = self._broadcast_elapsed_seconds()
        if elapsed_seconds < self.max_time:
            fraction = (elapsed_seconds - self._initial_seconds) / (
                self.max_time - self._initial_seconds
            )
            self._progress = self._initial_progress + fraction * (1 - self._initial_progress)
        elif not _has_accumulated_gradients(runner):
            self._stop_run(runner)
        self._step_schedulers(runner, runner.iter + 1, runner.epoch)
        eta_seconds = runner.message_hub.get_info('eta', math.inf)
        remaining_seconds = max(self.max_time - elapsed_seconds, 0)
        runner.message_hub.update_info('eta', min(eta_seconds, remaining_seconds))

    @override
    def after_train_epoch(self, runner: Runner) -> None:
        if not self.is_expired:
            self._step_schedulers(runner, runner.iter, runner.epoch + 1)

    def _step_schedulers(self, runner: Runner, iteration: int, epoch: int) -> None:
        for scheduler in _list_schedulers(runner):
            completed_steps = epoch if scheduler.by_epoch else iteration
            length = self._scheduled_epochs if scheduler.by_epoch else self._scheduled_iters
            if scheduler.begin == 0 and scheduler.end <= _MAX_WARMUP_FRACTION * length:
                # A warmup needs a number of updates, however long the whole schedule is.
                length = scheduler.end / _MAX_WARMUP_FRACTION
            target_step = max(completed_steps, int(self._progress * length))
            # Schedulers are recursive, and have no effect after their end.
            for _ in range(min(target_step, scheduler.end) - scheduler._global_step):
                scheduler.step()

    def _stop_run(self, runner: Runner) -> None:
        """Make the current iteration the last, which mmengine saves and validates."""
        runner.logger.info(
            f'Reached max_time={self.max_time:g} s at iteration {runner.iter + 1} of '
            f'{runner.max_iters}.'
        )
        self.is_expired = True
        loop = runner.train_loop
        loop._max_iters = runner.iter + 1
        loop._max_epochs = runner.epoch + 1
        loop.val_begin = 0
        for hook in runner.hooks:
            if isinstance(hook, CheckpointHook):
                hook.save_last = True
