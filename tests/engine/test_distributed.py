"""Every model in two gloo processes on loopback. Run as a script, this file is one rank."""

import json
import os
import socket
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
import torch.distributed
from mmengine.config import Config
from mmengine.runner import CheckpointLoader

from docmm.cli import launch, main
from docmm.datasets.store import Store, StoreWriter
from docmm.engine import time_budget
from docmm.io.files import encode_png
from docmm.io.pages import read_image
from docmm.io.samples import encode_sample
from docmm.structures import Table
from docmm.structures.labels import FieldsLabel, TableLabel, WordsLabel


class ModelCase(NamedTuple):
    config_name: str
    task: str
    empty_label: dict


EMPTY_TABLE_LABEL = TableLabel(Table([])).to_dict()
MODEL_CASES = {
    'lgpma': ModelCase('table/lgpma/lgpma_tiny_9e_pubtables.py', 'table', EMPTY_TABLE_LABEL),
    'split-merge': ModelCase(
        'table/split_merge/split-merge_tiny_4e_pubtables.py', 'table', EMPTY_TABLE_LABEL
    ),
    'table-detector': ModelCase(
        'table/detector/fcos_tiny_3e_pages.py', 'table-detection', {'tables': []}
    ),
    'spotter': ModelCase(
        'spotting/roi_masking/spotter_tiny.py', 'spotting', WordsLabel([]).to_dict()
    ),
    'formula': ModelCase('formula/im2latex/im2latex_tiny_printed.py', 'formula', {'latex': ''}),
    'docdiff-deblur': ModelCase('enhance/docdiff/docdiff_tiny_deblur.py', 'enhance', {}),
    'serum': ModelCase(
        'understanding/serum/serum_tiny_receipts.py', 'extraction', FieldsLabel(None).to_dict()
    ),
}


def evaluate_resumed_model(name, *options):
    return launch.run_testing([f'{name}.py', f'{name}/iter_3.pth', *options])


def crop_pair(sample):
    image = read_image(sample.image)[:200, :200]
    target = read_image(sample.label['target'])[:200, :200]
    return encode_sample(sample.name, image, sample.label | {'target': encode_png(target)})


def write_stores_and_config(name, source_store):
    """In each iteration, one rank gets a labeled sample, and the other gets an empty label."""
    case = MODEL_CASES[name]
    samples = sorted(Store(source_store), key=lambda sample: sample.width * sample.height)
    if case.task == 'enhance':  # Full pages are slow.
        samples = [crop_pair(sample) for sample in samples]
    samples_by_split = {
        'train': [samples[0], replace(samples[0], label=case.empty_label)],
        'test': [samples[0], samples[1], samples[0]],  # An odd count, which the sampler pads.
    }
    for split, split_samples in samples_by_split.items():
        with StoreWriter(f'{name}-{split}', case.task) as writer:
            for sample in split_samples:
                writer.add(sample)
    model_line = (
        'model = dict(max_length=4)' if name == 'serum' else f"load_from = 'docmm://{name}'"
    )
    Path(f'{name}.py').write_text(f"""
_base_ = 'docmm::{case.config_name}'
work_dir = '{name}'
{model_line}
train_dataloader = dict(batch_size=1, num_workers=0, dataset=dict(ann_file='{name}-train'))
test_dataloader = dict(num_workers=0, dataset=dict(ann_file='{name}-test'))
val_cfg = val_dataloader = val_evaluator = None
train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=2)
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=2))
""")


def test_two_ranks_train_resume_and_match_single_process_metrics(stores, isolated_runner):
    from support import run_python  # Not importable when this file runs as a script.

    options = ['--count', '2', '--no-system-fonts', '--out', 'receipts']
    assert main(['data', 'synth', 'receipts', *options]) == 0
    for name, case in MODEL_CASES.items():
        write_stores_and_config(name, stores.get(case.task, 'receipts'))
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]
    launcher = ['-m', 'torch.distributed.run', '--nproc_per_node=2']
    launcher += ['--master_addr=127.0.0.1', f'--master_port={port}']
    environment = os.environ | {'CUDA_VISIBLE_DEVICES': '', 'GLOO_SOCKET_IFNAME': 'lo'}
    run_python(*launcher, __file__, *MODEL_CASES, env=environment, timeout=300)

    for name in MODEL_CASES:
        checkpoint = CheckpointLoader.load_checkpoint(f'{name}/iter_3.pth', 'cpu')
        optimizer_states = checkpoint['optimizer']['state'].values()
        assert max(int(state['step']) for state in optimizer_states) == 3, name
        metrics = json.loads(Path(f'{name}-0.json').read_text())
        assert metrics, name
        assert metrics == pytest.approx(evaluate_resumed_model(name), rel=1e-3), name
    assert CheckpointLoader.load_checkpoint('budget/epoch_2.pth', 'cpu')['meta']['iter'] == 2


def train_on_generator_with_budget():
    """Each budget expires at once on rank 0, and never on the clock of rank 1."""
    generator = {'kind': 'formulas', 'count': 8, 'system_fonts': False}
    config_path = Path(f'budget-{os.environ["RANK"]}.py')
    config_path.write_text(f"""
_base_ = 'formula.py'
work_dir = 'budget'
train_dataloader = dict(dataset=dict(type='docmm.SyntheticDataset', generators=[{generator}]))
train_cfg = dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=100)
default_hooks = dict(checkpoint=dict(by_epoch=True, interval=50))
""")
    for hours in (1, 3):
        start_time = time.monotonic()
        offset = 3600 * (hours + 1) if os.environ['RANK'] == '0' else 0
        with mock.patch.object(time_budget, 'time') as clock:
            clock.monotonic.return_value = start_time + offset
            options = ['--launcher', 'pytorch', '--resume', '--max-time', f'{hours}h']
            launch.run_training([str(config_path), *options], start_time)
        torch.distributed.barrier()


def run_rank(name):
    """Train for two iterations, resume for a third, and write the test metrics."""
    argv = [f'{name}.py', '--launcher', 'pytorch']
    launch.run_training(argv)
    torch.distributed.barrier()
    # A run that restarted instead of resuming would write this checkpoint again.
    checkpoint_path = Path(name, 'iter_2.pth')
    modification_time = checkpoint_path.stat().st_mtime_ns
    launch.run_training([*argv, '--resume', '--cfg-options', 'train_cfg.max_iters=3'])
    torch.distributed.barrier()
    assert checkpoint_path.stat().st_mtime_ns == modification_time, name
    metrics = evaluate_resumed_model(name, '--launcher', 'pytorch')
    Path(f'{name}-{os.environ["RANK"]}.json').write_text(json.dumps(metrics))


if __name__ == '__main__':
    Config.pretty_text = ''  # As in `isolated_runner`.
    for model_name in sys.argv[1:]:
        run_rank(model_name)
    train_on_generator_with_budget()
