"""Hooks that resume the data loader and the schedule, and that visualize predictions."""

import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

from mmengine.dataset import InfiniteSampler
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop, Runner

from docmm.datasets.store import Store
from docmm.errors import OptionError
from docmm.io.files import encode_png, sanitize_file_name, write_atomically
from docmm.registry import HOOKS
from docmm.visualization.samples import draw_result

from .time_budget import ELAPSED_TIME_KEY


def _has_transformed_sizes(batch_sampler: Any) -> bool:
    return getattr(batch_sampler, 'use_transformed_sizes', False)


@HOOKS.register_module()
class ResumeDataHook(Hook):
    """Lets a run resume without a pass over its data.

    It stores the sample sizes that the batch sampler measured in each checkpoint. In an
    iteration-based run it also skips the consumed samples, which mmengine would load again.
    """

    @override
    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        batch_sampler = runner.train_dataloader.batch_sampler
        if _has_transformed_sizes(batch_sampler):
            checkpoint['sample_sizes'] = batch_sampler.sizes.astype('int32')

    @override
    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        if not runner._resume or 'sample_sizes' not in checkpoint:
            return
        loader = runner.train_dataloader
        sizes = checkpoint['sample_sizes']
        if _has_transformed_sizes(loader.batch_sampler) and len(sizes) == len(loader.dataset):
            loader.batch_sampler.sizes = sizes.astype(float)

    @override
    def before_train(self, runner: Runner) -> None:
        loop = runner.train_loop
        loader = runner.train_dataloader
        sampler = getattr(loader.batch_sampler, 'sampler', None)
        if (
            runner.iter
            and isinstance(loop, IterBasedTrainLoop)
            and isinstance(sampler, InfiniteSampler)
            and loader.batch_size
        ):
            consumed_count = runner.iter * loader.batch_size
            sampler.indices = itertools.islice(sampler._indices_of_rank(), consumed_count, None)
            # The loop starts by discarding one batch for each completed iteration.
            placeholders = itertools.repeat(None, runner.iter)
            loop.dataloader_iterator = itertools.chain(placeholders, loader)


@HOOKS.register_module()
class ResumeScheduleHook(Hook):
    """Recomputes the learning rate schedule if a run resumes with a different length or budget.

    mmengine would restore the old schedule, and so continue at its final, lowest learning rate.
    """

    def __init__(self) -> None:
        self.learning_rates: list[float] = []

    @override
    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        schedulers = runner.param_schedulers
        saved_states = checkpoint.get('param_schedulers')
        if not (runner._resume and isinstance(schedulers, list) and isinstance(saved_states, list)):
            return
        # When testing, the schedulers are still configs, which have no `step`.
        end_steps = [scheduler.end for scheduler in schedulers if hasattr(scheduler, 'step')]
        has_same_length = end_steps == [state.get('end') for state in saved_states]
        if not end_steps or (has_same_length and ELAPSED_TIME_KEY not in checkpoint):
            return
        del checkpoint['param_schedulers']
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')  # A scheduler warns if it steps before the optimizer.
            for scheduler in schedulers:
                step_count = checkpoint['meta']['epoch' if scheduler.by_epoch else 'iter']
                for _ in range(step_count):
                    scheduler.step()
        self.learning_rates = [group['lr'] for group in runner.optim_wrapper.param_groups]

    @override
    def before_train(self, runner: Runner) -> None:
        # Loading the optimizer state has restored the learning rates of the old schedule.
        groups = runner.optim_wrapper.param_groups
        for group, learning_rate in zip(groups, self.learning_rates, strict=False):
            group['lr'] = learning_rate


@HOOKS.register_module()
class VisualizationHook(Hook):
    """Draws labels beside predictions. It accepts the options that mmocr's and mmdet's scripts set.

    Args:
        enable: Whether to draw anything.
        interval: Draw one batch in every ``interval``.
        draw_gt: Draw the label.
        draw_pred: Draw the prediction.
        show: Display each image in a window instead of saving it.
        wait_time: The display time of each image, in seconds.
        draw: mmdet's name for ``enable``.
        test_out_dir: The output directory. By default the visualizer's backends save the images.
    """

    def __init__(
        self,
        enable: bool = False,
        interval: int = 1,
        draw_gt: bool = True,
        draw_pred: bool = True,
        show: bool = False,
        wait_time: float = 0.0,
        draw: bool = False,
        test_out_dir: str | None = None,
    ) -> None:
        self.enable = enable or draw
        self.interval = interval
        self.draw_gt = draw_gt
        self.draw_pred = draw_pred
        self.show = show
        self.wait_time = wait_time
        self.output_directory = test_out_dir

    @override
    def after_test_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: Any = None,
        outputs: Sequence | None = None,
    ) -> None:
        if not self.enable or batch_idx % self.interval:
            return
        for output in outputs or ():
            if 'record' not in output:
                raise OptionError('VisualizationHook requires samples from a docmm store')
            store_path, index = output.record
            image = draw_result(Store(store_path)[index], output, self.draw_gt, self.draw_pred)
            name = f'{index}_{sanitize_file_name(output.img_path)}'
            if self.show:
                runner.visualizer.show(image, win_name=name, wait_time=self.wait_time)
            elif self.output_directory:
                write_atomically(Path(self.output_directory, f'{name}.png'), encode_png(image))
            else:
                runner.visualizer.add_image(name, image, runner.message_hub.get_info('iter', 0))

    after_val_iter = after_test_iter
