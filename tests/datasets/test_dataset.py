import pickle
from pathlib import Path

import numpy as np
import pytest
from mmengine.dataset import DefaultSampler
from mmengine.runner import CheckpointLoader

from docmm.cli import launch
from docmm.datasets.build import Entry
from docmm.datasets.dataset import SyntheticDataset
from docmm.datasets.generated_store import GeneratedStore
from docmm.datasets.samplers import BucketBatchSampler
from docmm.datasets.store import Store
from docmm.errors import LabelError, OptionError


def make_generator(kind, count, **options):
    return {'kind': kind, 'count': count, 'system_fonts': False, **options}


@pytest.mark.parametrize(('task', 'kind'), [('table', 'tables'), ('spotting', 'word-pages')])
def test_samples_equal_stored_ones_in_any_order_after_pickling(stores, task, kind):
    store = Store(stores[task])
    dataset = SyntheticDataset([make_generator(kind, 1000)], store.path, task=task)
    dataset = pickle.loads(pickle.dumps(dataset))
    assert len(dataset) == len(store) + 1000
    for index in (2, 0, 2):
        stored = dataset.get_data_info(index)
        generated = dataset.get_data_info(len(store) + index)
        assert generated['img_bytes'] == stored['img_bytes']
        assert generated['img_path'] == stored['img_path']
    assert list(dataset.iter_checked_indices()) == list(range(len(store) + 64))
    batches = BucketBatchSampler(DefaultSampler(dataset, seed=0), 4)
    assert sorted(np.concatenate(list(batches))) == list(range(len(dataset)))


def test_formulas_depend_only_on_seed_and_index():
    def generate_labels(seed, indices):
        store = GeneratedStore(make_generator('formulas', 100, seed=seed), Path())
        return [store[index].label['latex'] for index in indices]

    labels = generate_labels(1, [7, 50])
    assert generate_labels(1, [50, 7]) == labels[::-1]
    assert len({*labels, *generate_labels(2, [7])}) == 3


def test_invalid_sample_is_replaced_with_next_one():
    store = GeneratedStore(make_generator('formulas', 2), Path())
    entries = [store._get_entry(0), Entry.from_error('formula-1', 'blank image')]
    store._get_entry = entries.__getitem__
    assert store[1] == store[0]
    entries[0] = entries[1]
    with pytest.raises(LabelError, match=r'2 consecutive samples are invalid.*blank image'):
        store[1]


@pytest.mark.parametrize(
    ('generators', 'error_type', 'message'),
    [
        ([], OptionError, 'non-empty list'),
        ({'kind': 'tables', 'count': 1}, OptionError, 'non-empty list'),
        (['tables'], OptionError, 'expected a dict'),
        ([{'kind': 'table', 'count': 1}], OptionError, 'kind must be one of'),
        ([{'kind': 'tables'}], OptionError, 'count must be an integer'),
        ([make_generator('tables', 1, seed=-1)], OptionError, 'seed must be an integer'),
        ([make_generator('tables', 1, sed=1)], OptionError, 'unknown option sed'),
        ([make_generator('tables', 1, words='a.txt')], OptionError, 'words requires kind'),
        ([make_generator('scenes', 1)], LabelError, "expected a kind of task 'table'"),
    ],
)
def test_invalid_generators_are_rejected(generators, error_type, message):
    with pytest.raises(error_type, match=message):
        SyntheticDataset(generators, task='table')


def write_config(base, generator):
    Path('mine.py').write_text(f"""
_base_ = 'docmm::{base}'
work_dir = 'work'
train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    dataset=dict(type='docmm.SyntheticDataset', ann_file=[], generators=[{generator!r}]),
)
val_cfg = val_dataloader = val_evaluator = None
""")


def test_training_resumes_without_store(isolated_runner):
    write_config('formula/im2latex/im2latex_tiny_printed.py', make_generator('formulas', 2))
    for epoch_count in (1, 2):
        options = ['--resume', '--cfg-options', f'train_cfg.max_epochs={epoch_count}']
        launch.run_training(['mine.py', *options])
    assert CheckpointLoader.load_checkpoint('work/epoch_2.pth', 'cpu')['meta']['iter'] == 2


def test_vocabulary_check_covers_generated_labels(isolated_runner):
    write_config('formula/im2latex/im2latex_tiny_handwritten.py', make_generator('formulas', 8))
    with pytest.raises(LabelError, match="not in the model's vocabulary"):
        launch.run_training(['mine.py'])
