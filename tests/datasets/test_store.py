import json
import os
import subprocess
import sys

import lmdb
import numpy as np
import pytest
from torch.utils.data import DataLoader

from docmm.datasets.dataset import LMDBDataset
from docmm.datasets.store import Store, StoreWriter
from docmm.errors import DecodeError, LabelError, NotFoundError, OutputExistsError
from docmm.structures.labels import Sample


def write_store(path, record_count, image_bytes=10, **options):
    with StoreWriter(path, 'table', **options) as writer:
        for index in range(record_count):
            writer.add(
                Sample(f'é{index}', bytes([index % 256]) * image_bytes, index + 1, 7, {'n': index})
            )


def test_records_round_trip_beyond_initial_map_size(tmp_path):
    write_store(tmp_path / 's', 40, image_bytes=1 << 20)
    store = Store(tmp_path / 's')
    assert len(store) == 40
    assert store[39] == Sample('é39', bytes([39]) * (1 << 20), 40, 7, {'n': 39})
    assert store.get_image_sizes().tolist() == [[index + 1, 7] for index in range(40)]


def test_interrupted_write_keeps_existing_store(tmp_path):
    write_store(tmp_path / 's', 2)
    with (
        pytest.raises(KeyboardInterrupt),
        StoreWriter(tmp_path / 's', 'table', overwrite=True) as writer,
    ):
        writer.add(Sample('new', b'', 1, 1, {}))
        raise KeyboardInterrupt
    assert len(Store(tmp_path / 's')) == 2
    assert [path.name for path in tmp_path.iterdir()] == ['s']


def test_killed_writer_leaves_no_readable_store(tmp_path):
    script = (
        'import os, sys; from docmm.datasets.store import *\n'
        'with StoreWriter(sys.argv[1], "table") as writer:\n'
        '    writer.add(Sample("a", bytes(40 << 20), 1, 1, {})); os._exit(9)'
    )
    assert subprocess.run([sys.executable, '-c', script, tmp_path / 's']).returncode == 9
    (temporary_directory,) = tmp_path.iterdir()
    with pytest.raises(NotFoundError, match='store not found'):
        Store(tmp_path / 's')
    with pytest.raises(DecodeError, match='no docmm header'):
        Store(temporary_directory)


def test_writer_replaces_only_stores_and_only_with_overwrite(tmp_path):
    write_store(tmp_path / 's', 2)
    assert len(Store(tmp_path / 's')) == 2
    with pytest.raises(OutputExistsError, match='a store exists') as error:
        write_store(tmp_path / 's', 3)
    assert error.value.option == 'overwrite'
    with pytest.raises(OutputExistsError, match='not a store'):
        write_store(tmp_path, 3, overwrite=True)
    write_store(tmp_path / 's', 3, overwrite=True)
    assert len(Store(tmp_path / 's')) == 3


def test_truncated_store_raises_decode_error(tmp_path):
    write_store(tmp_path / 's', 50, image_bytes=5000)
    os.truncate(tmp_path / 's/data.mdb', 40960)
    with pytest.raises(DecodeError, match='truncated'):
        Store(tmp_path / 's')


@pytest.mark.parametrize(
    ('original', 'corrupted', 'message'),
    [
        (b'\3' * 9, b'\3' * 8 + b'\7', 'record 3 is corrupt'),
        ('é3'.encode(), 'é8'.encode(), 'record 3 is corrupt'),
        (b'"count"', b'"c0unt"', 'header is corrupt'),
    ],
)
def test_corrupted_byte_raises_decode_error(tmp_path, original, corrupted, message):
    write_store(tmp_path / 's', 5)
    data_path = tmp_path / 's/data.mdb'
    data_path.write_bytes(data_path.read_bytes().replace(original, corrupted))
    with pytest.raises(DecodeError, match=message):
        list(Store(tmp_path / 's'))


def test_dataset_initialization_reads_no_records(tmp_path):
    # The header declares records that do not exist, so reading any record would fail.
    with (
        lmdb.open(str(tmp_path), map_size=1 << 25) as handle,
        handle.begin(write=True) as transaction,
    ):
        transaction.put(
            b'docmm', json.dumps({'version': 1, 'task': 'table', 'count': 10**6}).encode()
        )
        transaction.put(b'sizes', np.ones((10**6, 2), '<u4').tobytes())
    dataset = LMDBDataset(str(tmp_path))
    assert len(dataset) == len(dataset.get_image_sizes()) == 10**6
    with pytest.raises(DecodeError, match='record 5 is corrupt'):
        dataset[5]


def test_dataset_concatenates_stores_selects_indices_and_checks_task(tmp_path):
    write_store(tmp_path / 'a', 2)
    write_store(tmp_path / 'b', 3)
    dataset = LMDBDataset(['a', 'b'], data_root=str(tmp_path), indices=[4, 1, 2])
    assert [dataset[index]['label']['n'] for index in range(3)] == [2, 1, 0]
    assert dataset.get_image_sizes()[:, 0].tolist() == [3, 2, 1]
    with pytest.raises(LabelError, match="task 'table-detection', got 'table'"):
        LMDBDataset(str(tmp_path / 'a'), task='table-detection')


@pytest.mark.parametrize('start_method', ['fork', 'spawn'])
def test_workers_read_store_that_parent_opened_twice(tmp_path, start_method):
    write_store(tmp_path / 's', 6)
    (tmp_path / 'link').symlink_to('s')
    train = LMDBDataset(str(tmp_path / 's'))
    val = LMDBDataset(str(tmp_path / 'link'))
    assert val[0]['label'] == {'n': 0}
    loader = DataLoader(train, None, num_workers=1, multiprocessing_context=start_method)
    assert [item['label']['n'] for item in loader] == list(range(6))
    assert val[5]['label'] == {'n': 5}
