"""A linear model in a runner with docmm's default hooks, for quick tests of the engine."""

import itertools
from pathlib import Path
from unittest import mock

import torch
from mmengine.model import BaseModel
from mmengine.runner import CheckpointLoader, Runner
from support import ROOT

from docmm.engine.config import load_config

_run_numbers = itertools.count()  # Runners of the same name would share a message hub.


class ToyDataset(torch.utils.data.Dataset):
    metainfo = None

    def __len__(self):
        return 40

    def __getitem__(self, index):
        inputs = torch.tensor([index / 40, 1.0])
        return {'inputs': inputs, 'data_samples': {'img_path': f'sample-{index}'}}


class ToyModel(BaseModel):
    """Calls ``on_step(iteration, losses)`` in each iteration, which may modify ``losses``."""

    def __init__(self, on_step=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(2, 1))
        self.on_step = on_step
        self.iteration = 0

    def forward(self, inputs, data_samples, mode):
        outputs = torch.stack(inputs) @ self.weight
        if mode != 'loss':
            return data_samples
        self.iteration += 1
        losses = {'loss_a': outputs.square(), 'loss_b': outputs.abs(), 'accuracy': outputs.max()}
        if self.on_step:
            self.on_step(self.iteration, losses)
        return losses


class ToyMetric:
    dataset_meta = None

    def __init__(self):
        self.evaluation_count = 0

    def process(self, data_batch, data_samples):
        pass

    def evaluate(self, size):
        self.evaluation_count += 1
        return {'score': 1.0}


def collate_samples(samples):
    return {key: [sample[key] for sample in samples] for key in samples[0]}


@mock.patch.object(Runner, '_log_env', mock.Mock())  # It runs the compiler, which is slow.
def build_runner(on_step=None, by_epoch=False, overrides=None):
    """Build a run of 40 iterations, or 2 epochs of 20, that logs every 10 and saves every 20."""
    cfg = load_config(ROOT / 'configs/_base_/default_runtime.py')
    cfg.merge_from_dict(load_config(ROOT / 'configs/_base_/schedule_muon.py').to_dict())
    cfg.merge_from_dict(
        {
            'work_dir': 'work',
            'log_level': 'WARNING',
            'test_cfg': None,
            'env_cfg.mp_cfg': {'_delete_': True},
            'train_cfg': {'by_epoch': True, 'max_epochs': 2, 'val_interval': 100}
            if by_epoch
            else {'by_epoch': False, 'max_iters': 40},
            'default_hooks.logger.interval': 10,
            'default_hooks.checkpoint.by_epoch': by_epoch,
            'default_hooks.checkpoint.interval': 1 if by_epoch else 20,
            'log_processor.by_epoch': by_epoch,
        }
    )
    cfg.merge_from_dict(overrides or {})

    def make_loader_cfg(sampler_type):
        return {
            'dataset': ToyDataset(),
            'batch_size': 2,
            'sampler': {'type': sampler_type, 'shuffle': False},
            'collate_fn': collate_samples,
        }

    options = cfg.to_dict()
    del options['custom_imports']
    return Runner(
        model=ToyModel(on_step),
        train_dataloader=make_loader_cfg('DefaultSampler' if by_epoch else 'InfiniteSampler'),
        val_dataloader=make_loader_cfg('DefaultSampler'),
        val_evaluator=[ToyMetric()],
        experiment_name=f'toy-{next(_run_numbers)}',
        **options,
    )


def load_last_checkpoint():
    return CheckpointLoader.load_checkpoint(Path('work/last_checkpoint').read_text(), 'cpu')
