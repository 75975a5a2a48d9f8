import errno
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from mmengine.fileio import LocalBackend
from mmengine.registry import DefaultScope
from mmengine.runner import CheckpointLoader, Runner
from support import LGPMA_TINY, ROOT

from docmm.cli import launch, main
from docmm.datasets.dataset import LMDBDataset
from docmm.engine.config import load_config
from docmm.errors import ModelError, NotFoundError


@pytest.fixture
def config_path(stores, tmp_path):
    """A user's fine-tuning config, which inherits from the installed package."""
    path = tmp_path / 'mine.py'
    path.write_text(f"""
_base_ = 'docmm::table/lgpma/{LGPMA_TINY.name}'
load_from = 'docmm://lgpma'
work_dir = {str(tmp_path / 'work')!r}
train_cfg = dict(max_epochs=1)
loader = dict(num_workers=0, dataset=dict(ann_file={str(stores['table'])!r}, indices=4))
train_dataloader = val_dataloader = test_dataloader = loader
""")
    return str(path)


def load_checkpoint(path):
    return CheckpointLoader.load_checkpoint(str(path), 'cpu')


def load_last_checkpoint(work_directory):
    return load_checkpoint(Path(work_directory, 'last_checkpoint').read_text())


def test_resumed_fine_tuning_exports_weights_with_same_metrics(config_path, tmp_path):
    launch.run_training([config_path, '--amp', '--auto-scale-lr', '--resume'])
    first_checkpoint_bytes = (tmp_path / 'work/epoch_1.pth').read_bytes()
    launch.run_training(
        [config_path, '--amp', '--resume', '--cfg-options', 'train_cfg.max_epochs=2']
    )
    assert (tmp_path / 'work/epoch_1.pth').read_bytes() == first_checkpoint_bytes
    checkpoint_path = str(tmp_path / 'work/epoch_2.pth')
    optimizer_states = load_checkpoint(checkpoint_path)['optimizer']['state'].values()
    assert {state['step'] for state in optimizer_states} == {4}

    weights_path = str(tmp_path / 'mine.safetensors')
    assert main(['export', config_path, checkpoint_path, '--out', weights_path]) == 0
    options = ['--save-preds', '--show-dir', str(tmp_path / 'visualizations')]
    metrics = launch.run_testing([config_path, checkpoint_path, *options])
    assert metrics['table/teds_struct'] > 0.8
    assert launch.run_testing([config_path, weights_path]) == pytest.approx(metrics, abs=0.02)
    assert len(list(tmp_path.glob('visualizations/**/*.png'))) == 4
    assert (tmp_path / 'work/epoch_2.pth_predictions.pkl').exists()


def test_tta_keeps_accuracy(config_path, isolated_runner):
    assert launch.run_testing([config_path, 'docmm://lgpma', '--tta'])['table/teds_struct'] > 0.8


@pytest.mark.parametrize(
    'override', ['model.global_head.channels=8', 'model.roi_head.mask_head.num_convs=1']
)
def test_testing_with_mismatched_weights_raises_model_error(config_path, isolated_runner, override):
    with pytest.raises(ModelError, match='does not match the model of this config'):
        launch.run_testing([config_path, 'docmm://lgpma', '--cfg-options', override])


def test_fine_tuning_from_unrelated_weights_raises_model_error(config_path, isolated_runner):
    torch.save({'other.weight': torch.ones(1)}, 'other.pth')
    with pytest.raises(ModelError, match='no weight of the checkpoint matches'):
        launch.run_training([config_path, '--cfg-options', 'load_from=other.pth'])


def test_unknown_model_name_lists_pretrained_models(config_path, isolated_runner):
    with pytest.raises(NotFoundError, match=r'no such file or pretrained model.*lgpma'):
        launch.run_testing([config_path, 'docmm://lgpm'])


def test_full_disk_preserves_last_checkpoint(config_path, isolated_runner, monkeypatch):
    def write_until_full(self, content, path):
        Path(path).write_bytes(content[:100])
        raise OSError(errno.ENOSPC, 'No space left on device')

    argv = [config_path, '--resume', '--cfg-options', 'default_hooks.checkpoint.max_keep_ckpts=1']
    launch.run_training(argv)
    monkeypatch.setattr(LocalBackend, 'put', write_until_full)
    with pytest.raises(OSError, match='No space'):
        launch.run_training([*argv, 'train_cfg.max_epochs=2'])
    assert load_last_checkpoint('work')['meta']['epoch'] == 1
    assert not list(Path('work').glob('.*'))


def test_non_finite_loss_is_reported_and_not_saved(config_path, isolated_runner):
    override = 'model.rpn_head.loss_bbox.loss_weight=1e999'
    message = r'iteration 1: non-finite loss: loss_rpn_bbox\. .* tables-0-\d'
    with pytest.raises(ModelError, match=message):
        launch.run_training([config_path, '--cfg-options', override])
    assert not list(Path('work').glob('*.pth'))


@pytest.mark.parametrize(
    ('task', 'config_name', 'length_key', 'half_length'),
    [
        ('spotting', 'roi_masking/spotter_tiny.py', 'max_iters', 2),
        ('formula', 'im2latex/im2latex_tiny_printed.py', 'max_epochs', 1),
    ],
)
def test_resume_keeps_sample_order_and_reloads_no_sample(
    stores, isolated_runner, monkeypatch, task, config_name, length_key, half_length
):
    loaded_indices = []
    prepare_data = LMDBDataset.prepare_data

    def record_index(dataset, index):
        loaded_indices.append(index)
        return prepare_data(dataset, index)

    def train_model(work_directory, length):
        overrides = [
            'val_cfg=None',
            'val_dataloader=None',
            'val_evaluator=None',
            f'train_cfg.{length_key}={length}',
            'train_dataloader.batch_size=2',
            'train_dataloader.num_workers=0',  # `record_index` must run in this process.
            f'train_dataloader.dataset.ann_file={stores[task]}',
        ]
        argv = [f'docmm::{task}/{config_name}', '--resume', '--work-dir', work_directory]
        launch.run_training([*argv, '--cfg-options', *overrides])

    def get_final_lr(work_directory):
        return load_last_checkpoint(work_directory)['optimizer']['param_groups'][0]['lr']

    monkeypatch.setattr(LMDBDataset, 'prepare_data', record_index)
    train_model('uninterrupted', 2 * half_length)
    expected_indices = loaded_indices.copy()
    loaded_indices.clear()
    train_model('resumed', half_length)
    train_model('resumed', 2 * half_length)
    assert expected_indices
    assert loaded_indices == expected_indices
    assert get_final_lr('resumed') == pytest.approx(get_final_lr('uninterrupted'))


def run_ranks(command, environments):
    """Run a command concurrently, once for each environment, on loopback. Returns the output."""
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = str(probe.getsockname()[1])
    common_environment = os.environ | {
        'PATH': f'{Path.cwd()}:{Path(sys.executable).parent}:{os.environ["PATH"]}',
        'PORT': port,
        'MASTER_PORT': port,
        'CUDA_VISIBLE_DEVICES': '',
        'GLOO_SOCKET_IFNAME': 'lo',
    }

    def run_rank(environment):
        return subprocess.run(
            command,
            env=common_environment | environment,
            capture_output=True,
            text=True,
            timeout=240,
        )

    with ThreadPoolExecutor() as executor:
        results = list(executor.map(run_rank, environments))
    for result in results:
        assert result.returncode == 0, result.stderr[-3000:]
    return ''.join(result.stdout for result in results)


def test_two_node_training_and_slurm_testing_report_same_metric(config_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ['bash', ROOT / 'tools/dist_train.sh', config_path, '1']
    training_output = run_ranks(command, [{'NNODES': '2', 'NODE_RANK': rank} for rank in '01'])
    assert load_checkpoint('work/epoch_1.pth')['meta']['iter'] == 1

    Path('scontrol').write_text('#!/bin/sh\necho 127.0.0.1\necho second\n')
    Path('scontrol').chmod(0o755)
    command = ['python', '-m', 'docmm', 'test', config_path, 'work/epoch_1.pth']
    command += ['--launcher', 'slurm']
    job = {'SLURM_NTASKS': '2', 'SLURM_NODELIST': 'node[1-2]', 'SLURM_LOCALID': '0'}
    testing_output = run_ranks(command, [job | {'SLURM_PROCID': rank} for rank in '01'])
    assert re.search(r'table/teds_struct: \S+', training_output)[0] in testing_output


def test_worker_augmentation_varies_by_epoch_and_is_reproducible(stores):
    loader_cfg = load_config(
        'docmm::formula/im2latex/im2latex_tiny_handwritten.py'
    ).train_dataloader
    loader_cfg.dataset.update(ann_file=str(stores['formula']), indices=1)
    assert loader_cfg.num_workers

    def load_three_epochs():
        torch.manual_seed(0)
        with DefaultScope.overwrite_default_scope('docmm'):
            loader = Runner.build_dataloader(loader_cfg, seed=0)
        return [batch['inputs'][0].numpy().tobytes() for _ in range(3) for batch in loader]

    images = load_three_epochs()
    assert len(set(images)) == 3
    assert load_three_epochs() == images
