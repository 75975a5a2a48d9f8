"""Training, conversion and batch inference, killed at random times or stopped by a full disk."""

import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from faults import run_command
from mmengine.runner import CheckpointLoader
from PIL import Image

from docmm.datasets.store import Store

TRIAL_COUNT = int(os.environ.get('DOCMM_TRIALS', 1))


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scan_directory(stores):
    Path('scans').mkdir()
    for index, sample in enumerate(Store(stores['table'])):
        Path(f'scans/{index}.png').write_bytes(sample.image)
    return 'scans'


def read_output_files():
    """Read every file under `out` that is not hidden."""
    paths = (path for path in Path('out').rglob('*') if path.is_file())
    return {str(path): path.read_bytes() for path in paths if '/.' not in str(path)}


def assert_succeeds(command):
    outcome, _ = run_command(command)
    assert outcome == 'succeeded'


def iter_interrupted_runs(command, read_result):
    """Run a command to completion, then from the start with each injected failure.

    Yields:
        After each interrupted run, what ``read_result`` returned for the complete run.
    """
    outcome, duration = run_command(command)
    assert outcome == 'succeeded'
    rng = random.Random(0)
    largest_file_bytes = max(map(len, read_output_files().values()))
    expected = read_result()
    for _ in range(TRIAL_COUNT):
        outcome = 'succeeded'
        while outcome == 'succeeded':  # It may finish before the timeout.
            shutil.rmtree('out')
            outcome, _ = run_command(command, timeout=rng.uniform(0.1, 1) * duration)
        assert outcome == 'killed'
        yield expected
        shutil.rmtree('out')
        max_file_bytes = int(rng.uniform(0.1, 0.9) * largest_file_bytes)
        outcome, _ = run_command(command, max_file_bytes=max_file_bytes)
        assert outcome == 'failed'
        yield expected


def test_interrupted_training_resumes_to_identical_state(stores):
    Path('mine.py').write_text(f"""
_base_ = 'docmm::enhance/docdiff/docdiff_tiny_deblur.py'
load_from = 'docmm://docdiff-deblur'
dataset = dict(ann_file=[{str(stores['enhance'])!r}] * 3)
# The hook cannot seed a worker.
train_dataloader = dict(batch_size=1, dataset=dataset, num_workers=0)
val_cfg = val_dataloader = val_evaluator = None
train_cfg = dict(max_iters=6)
default_hooks = dict(checkpoint=dict(interval=1), seed=dict(type='SeedPerIterationHook'))
""")
    command = ['train', 'mine.py', '--work-dir', 'out', '--resume']

    def read_training_state(path='out/iter_6.pth'):
        checkpoint = CheckpointLoader.load_checkpoint(str(path), 'cpu')
        return {
            'weights': checkpoint['state_dict'],
            'ema_weights': checkpoint['ema_state_dict'],
            'optimizer_state': checkpoint['optimizer']['state'],
            'learning_rates': [group['lr'] for group in checkpoint['optimizer']['param_groups']],
        }

    for expected in iter_interrupted_runs(command, read_training_state):
        assert all(read_training_state(path) for path in Path('out').glob('*.pth'))
        assert_succeeds(command)
        torch.testing.assert_close(read_training_state(), expected, rtol=0, atol=0)


def test_interrupted_conversion_leaves_no_partial_store(scan_directory):
    command = ['data', 'convert', 'clean-pages', scan_directory, '--out', 'out/a']
    command += ['--val-out', 'out/b', '--val-fraction', '0.3', '--overwrite']

    def read_stores():
        return {path.parent: list(Store(path.parent)) for path in Path('out').glob('?/data.mdb')}

    for expected in iter_interrupted_runs(command, read_stores):
        assert all(samples == expected[path] for path, samples in read_stores().items())
        assert_succeeds(command)
        assert read_stores() == expected


def test_interrupted_batch_leaves_no_partial_file(scan_directory):
    command = ['table', scan_directory, '--out', 'out', '--cropped', '--reader', 'none', '--vis']
    command += ['--format', 'html,csv', '--device', 'cpu']
    assert_succeeds(command)  # Fills the ONNX cache, so that later runs have similar durations.
    for expected in iter_interrupted_runs(command, read_output_files):
        assert read_output_files().items() <= expected.items()
        assert_succeeds(command)
        assert read_output_files() == expected


def test_interrupted_enhancement_leaves_no_partial_pdf():
    rng = np.random.default_rng(0)
    first, *others = map(Image.fromarray, rng.integers(256, size=(12, 96, 96, 3), dtype=np.uint8))
    first.save('scans.pdf', save_all=True, append_images=others)
    command = ['enhance', 'scans.pdf', '--out', 'out', '--mode', 'deblur', '--steps', '0']
    command += ['--device', 'cpu']
    assert_succeeds(command)
    for expected in iter_interrupted_runs(command, read_output_files):
        assert read_output_files().items() <= expected.items()
        assert_succeeds(command)
        assert read_output_files() == expected
        assert not list(Path('out/.docmm/staging').iterdir())
