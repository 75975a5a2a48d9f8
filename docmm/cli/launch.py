"""The argument parsers of ``docmm train`` and ``docmm test``, which accept mmocr's flags."""

import argparse
import os
import re
import time
from pathlib import Path

from mmengine.config import Config, DictAction
from mmengine.runner import Runner, find_latest_checkpoint

from docmm.engine.config import load_config
from docmm.errors import OptionError
from docmm.registry import RUNNERS

_SECONDS_BY_UNIT = {'': 1, 's': 1, 'm': 60, 'h': 3600, 'd': 86400}


def _parse_duration(text: str) -> float:
    match = re.fullmatch(r'(\d+\.?\d*|\.\d+)([smhd]?)', text)
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(
            f'must be a positive duration, such as 90s, 10m, 1.5h or 2d, got {text!r}'
        )
    return float(match[1]) * _SECONDS_BY_UNIT[match[2]]


def _build_parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f'docmm {command}', description=f'{command.title()} a model.')
    parser.add_argument('config', help='config file')
    parser.add_argument(
        '--work-dir', help='directory for logs and checkpoints (default: work_dirs/CONFIG)'
    )
    parser.add_argument(
        '--cfg-options', nargs='+', action=DictAction, help='config overrides, as a.b=value'
    )
    parser.add_argument('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    parser.add_argument(
        '--local_rank', '--local-rank', type=int, default=0, help='set by the launcher'
    )
    return parser


def _build_config(args: argparse.Namespace) -> Config:
    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    cfg = load_config(args.config, args.cfg_options)
    cfg.launcher = args.launcher
    cfg.work_dir = args.work_dir or cfg.get('work_dir') or f'work_dirs/{Path(args.config).stem}'
    return cfg


def _build_runner(cfg: Config) -> Runner:
    return RUNNERS.build(cfg) if 'runner_type' in cfg else Runner.from_cfg(cfg)


def _enable_amp(cfg: Config) -> None:
    wrapper_type = cfg.optim_wrapper.get('type', 'OptimWrapper')
    if wrapper_type.split('.')[-1] not in ('OptimWrapper', 'AmpOptimWrapper'):
        raise OptionError(
            '--amp requires optim_wrapper.type to be OptimWrapper or AmpOptimWrapper, '
            f'got {wrapper_type}'
        )
    cfg.optim_wrapper.type = 'docmm.AmpOptimWrapper'


def _enable_lr_scaling(cfg: Config) -> None:
    if 'base_batch_size' not in cfg.get('auto_scale_lr', {}):
        raise OptionError('--auto-scale-lr requires auto_scale_lr.base_batch_size in the config')
    cfg.auto_scale_lr.enable = True


def _enable_time_budget(cfg: Config, seconds: float) -> None:
    hook = {'type': 'docmm.TimeBudgetHook', 'max_time': seconds}
    cfg.default_hooks = {**(cfg.get('default_hooks') or {}), 'param_scheduler': hook}


def _enable_resume(cfg: Config) -> None:
    # mmengine would resume from `load_from`, which holds the initial weights of a fine-tuning run.
    latest_checkpoint = find_latest_checkpoint(cfg.work_dir)
    cfg.load_from = latest_checkpoint or cfg.get('load_from')
    cfg.resume = latest_checkpoint is not None


def _enable_visualization(cfg: Config, args: argparse.Namespace) -> None:
    if not cfg.get('default_hooks', {}).get('visualization'):
        raise OptionError('--show and --show-dir require default_hooks.visualization in the config')
    cfg.default_hooks.visualization.update(
        enable=True, draw_gt=True, draw_pred=True, show=args.show, wait_time=args.wait_time
    )
    if args.show_dir:
        cfg.visualizer.update(save_dir=args.show_dir, vis_backends=[{'type': 'LocalVisBackend'}])


def _enable_tta(cfg: Config) -> None:
    if 'tta_model' not in cfg or 'tta_pipeline' not in cfg:
        raise OptionError('--tta requires tta_model and tta_pipeline in the config')
    cfg.test_dataloader.dataset.pipeline = cfg.tta_pipeline
    cfg.model = dict(cfg.tta_model, module=cfg.model)


def _enable_prediction_dump(cfg: Config, checkpoint_path: str) -> None:
    output_path = Path(cfg.work_dir, f'{Path(checkpoint_path).name}_predictions.pkl')
    metrics = cfg.test_evaluator
    if not isinstance(metrics, list | tuple):
        metrics = [metrics]
    cfg.test_evaluator = [*metrics, {'type': 'DumpResults', 'out_file_path': str(output_path)}]


def run_training(argv: list[str] | None = None, start_time: float | None = None) -> None:
    """Train the model of a config.

    Args:
        argv: The arguments of ``docmm train``. Defaults to those of this process.
        start_time: The ``time.monotonic`` value at which a time budget starts. Defaults to now.

    Raises:
        OptionError: The config lacks an entry that a flag requires.
    """
    start_time = start_time or time.monotonic()
    parser = _build_parser('train')
    parser.add_argument('--resume', action='store_true', help='resume from the last checkpoint')
    parser.add_argument(
        '--amp', action='store_true', help='mixed precision, on CUDA or a CPU with bf16'
    )
    parser.add_argument(
        '--auto-scale-lr', action='store_true', help='scale the learning rate to the batch size'
    )
    parser.add_argument(
        '--max-time',
        type=_parse_duration,
        help='compress the schedule to end within this wall-clock time, such as 10m or 2h',
    )
    args = parser.parse_args(argv)
    cfg = _build_config(args)
    if args.amp:
        _enable_amp(cfg)
    if args.auto_scale_lr:
        _enable_lr_scaling(cfg)
    if args.resume:
        _enable_resume(cfg)
    if args.max_time:
        _enable_time_budget(cfg, args.max_time)
    runner = _build_runner(cfg)
    if args.max_time:
        runner.message_hub.update_info('start_time', start_time)
    runner.train()


def run_testing(argv: list[str] | None = None) -> dict[str, float]:
    """Evaluate a checkpoint on the test set of a config.

    Args:
        argv: The arguments of ``docmm test``. Defaults to those of this process.

    Returns:
        The metrics, by name.

    Raises:
        OptionError: The config lacks an entry that a flag requires.
    """
    parser = _build_parser('test')
    parser.add_argument('checkpoint', help='checkpoint, exported weights, or docmm://NAME')
    display_group = parser.add_mutually_exclusive_group()
    display_group.add_argument('--show', action='store_true', help='show each result in a window')
    display_group.add_argument('--show-dir', help='save visualizations under this directory')
    parser.add_argument('--wait-time', type=float, default=2, help='seconds per image for --show')
    parser.add_argument(
        '--save-preds', action='store_true', help='pickle the predictions to the work directory'
    )
    parser.add_argument('--tta', action='store_true', help='test-time augmentation')
    args = parser.parse_args(argv)
    cfg = _build_config(args)
    cfg.load_from = args.checkpoint
    cfg.resume = False
    if args.show or args.show_dir:
        _enable_visualization(cfg, args)
    if args.tta:
        _enable_tta(cfg)
    if args.save_preds:
        _enable_prediction_dump(cfg, args.checkpoint)
    return _build_runner(cfg).test()
