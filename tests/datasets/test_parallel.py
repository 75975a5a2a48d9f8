import itertools
import os
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from docmm.cli import main
from docmm.datasets import parallel
from docmm.datasets.build import Entry
from docmm.errors import LabelError
from docmm.io.samples import encode_sample


@pytest.fixture
def worker_results(monkeypatch):
    """Uses one worker from the third entry on, and collects the results that it returns."""
    results = []
    start_workers = parallel._ParallelLoader.start_workers
    pop_chunk = parallel._ParallelLoader._pop_chunk

    def start_workers_and_wait(loader, entries):
        start_workers(loader, entries)
        loader._startup_future.result(timeout=60)

    def record_results(loader):
        chunk = loader._pending_chunks[0]
        if chunk.submitted_bytes and not chunk.future.exception():
            results.extend(chunk.future.result().results)
        return pop_chunk(loader)

    monkeypatch.setattr(parallel, 'get_cpu_count', lambda: 2)
    monkeypatch.setattr(parallel, '_MIN_MEASURED_SECONDS', 0)
    monkeypatch.setattr(parallel, '_MIN_REMAINING_SECONDS', 0)
    monkeypatch.setattr(parallel, '_MAX_CHUNK_SIZE', 2)
    monkeypatch.setattr(parallel._ParallelLoader, 'start_workers', start_workers_and_wait)
    monkeypatch.setattr(parallel._ParallelLoader, '_pop_chunk', record_results)
    return results


def make_load_function():
    """Make a closure, which is pickled by value: a worker cannot import this module."""
    main_process_id = os.getpid()

    def load_sample(name, behavior='valid', argument=None):
        if behavior == 'invalid':
            raise LabelError('invalid label')
        if behavior == 'exception':
            raise RuntimeError(name)
        if behavior == 'worker_exit' and os.getpid() != main_process_id:
            os._exit(1)
        return encode_sample(name, np.zeros((8, 8), np.uint8), {'latex': 'x'})

    return load_sample


def collect_results(entries):
    results = []
    try:
        for entry in entries:
            results.append((entry.location, entry.group, entry.load_validated('formula')))
    except RuntimeError as error:
        results.append(str(error))
    return results


@pytest.mark.parametrize('failure', ['exception', 'listing_exception', 'worker_exit'])
def test_results_and_errors_keep_their_order(worker_results, failure):
    load_sample = make_load_function()

    def iter_entries():
        rng = np.random.default_rng(0)
        for index in range(80):
            behavior = rng.choice(['valid', 'invalid']).item()
            if index > 50 and failure == 'listing_exception':
                raise RuntimeError('cannot list')
            unpicklable_argument = threading.Lock() if index == 20 else None
            load = partial(load_sample, str(index), failure if index > 50 else behavior)
            yield Entry(str(index), partial(load, unpicklable_argument), f'group-{index // 3}')

    expected = collect_results(iter_entries())
    assert collect_results(parallel.load_entries(iter_entries(), 'formula')) == expected
    assert worker_results


def test_lookahead_is_bounded_and_shared_arguments_are_sent_once(worker_results, monkeypatch):
    class SharedArgument:
        pickle_count = 0

        def __reduce__(self):
            self.pickle_count += 1
            return tuple, ()

    argument = SharedArgument()
    load_sample = make_load_function()
    counter = itertools.count()
    entries = (Entry('', partial(load_sample, str(index), 'valid', argument)) for index in counter)
    loaded_entries = parallel.load_entries(entries, 'formula')
    assert len(list(itertools.islice(loaded_entries, 200))) == 200
    loaded_entries.close()
    assert worker_results
    assert next(counter) <= 200 + 12 * 2
    assert argument.pickle_count == 1


def test_synth_and_convert_write_identical_stores(tmp_path, request, capsys):
    def write_stores(directory):
        options = ['--count', '6', '--no-system-fonts', '--out', str(directory / 'synthetic')]
        assert main(['data', 'synth', 'tables', *options]) == 0
        options = ['--out', str(directory / 'train'), '--val-out', str(directory / 'val')]
        assert main(['data', 'convert', 'formulas', str(tmp_path / 'labels.jsonl'), *options]) == 1
        return [path.read_bytes() for path in sorted(directory.glob('*/data.mdb'))]

    lines = []
    for index in range(30):
        image = np.full((8, 8 + index), index, np.uint8)
        if index % 7:
            (tmp_path / f'{index}.png').write_bytes(encode_sample('', image, {}).image)
        lines.append(f'{{"image": "{index}.png", "latex": "x^{index % 10}"}}' if index % 9 else '{')
    (tmp_path / 'labels.jsonl').write_text('\n'.join(lines[1:]))

    expected_stores = write_stores(tmp_path / 'serial')
    expected_errors = capsys.readouterr().err
    worker_results = request.getfixturevalue('worker_results')
    assert write_stores(tmp_path / 'parallel') == expected_stores
    assert capsys.readouterr().err == expected_errors
    assert len(expected_stores) == 3
    assert any(sample and sample.name.startswith('tables') for sample, _ in worker_results)
    assert any(errors for _, errors in worker_results)


def test_short_job_starts_no_worker(monkeypatch):
    monkeypatch.setattr(parallel, '_ParallelLoader', None)
    entries = [Entry('', partial(make_load_function(), str(index))) for index in range(50)]
    assert len(list(parallel.load_entries(entries, 'formula', len(entries)))) == 50


@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_worker_exits_when_main_process_is_killed(tmp_path):
    script = """
import os
from docmm.datasets import build, parallel
loader = parallel._ParallelLoader('formula', 2, 1)
loader.start_workers([build.Entry.from_error('', '')])
print(loader._startup_future.result(), flush=True)
os.kill(os.getpid(), 9)
"""
    environment = os.environ | {'TMPDIR': str(tmp_path)}
    process = subprocess.run(
        [sys.executable, '-c', script], capture_output=True, text=True, timeout=60, env=environment
    )
    # The pipes close only when the worker has exited. It may remain as a zombie.
    time.sleep(0.1)
    status_path = Path('/proc', str(int(process.stdout)), 'cmdline')
    assert not status_path.exists() or not status_path.read_bytes()
