import os
import tarfile
from collections import OrderedDict
from pathlib import Path

import pytest

from docmm.cli import main


def pytest_runtest_setup(item):
    if item.get_closest_marker('gpu'):
        import torch

        if not torch.cuda.is_available():
            pytest.skip('no CUDA device')


@pytest.fixture(scope='session', autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('DOCMM_CACHE', str(tmp_path_factory.mktemp('cache')))
        yield


@pytest.fixture
def isolated_runner(tmp_path, monkeypatch):
    """Changes to an empty directory, and skips config formatting, which dominates a short run."""
    from mmengine.visualization import Visualizer

    class UnsharedInstances(OrderedDict):
        """Runs that start in the same second would share a visualizer and its directory."""

        def __contains__(self, name):
            return False

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr('mmengine.config.Config.pretty_text', '')
    monkeypatch.setattr(Visualizer, '_instance_dict', UnsharedInstances())


@pytest.fixture(scope='session')
def stores(tmp_path_factory):
    """Small synthetic stores, by task."""
    directory = tmp_path_factory.mktemp('stores')
    kinds = {
        'table': ('tables', 6),
        'table-detection': ('pages', 4),
        'formula': ('formulas', 8),
        'enhance': ('deblur', 2),
        'spotting': ('word-pages', 3),
    }
    for task, (kind, count) in kinds.items():
        options = ['--count', str(count), '--no-system-fonts', '--out', str(directory / task)]
        assert main(['data', 'synth', kind, *options]) == 0
    return {task: directory / task for task in kinds}


@pytest.fixture(scope='session')
def real_data():
    if 'DOCMM_DATA' not in os.environ:
        pytest.skip('DOCMM_DATA does not name a directory of real data')
    return Path(os.environ['DOCMM_DATA'])


@pytest.fixture(scope='session')
def unpacked(real_data, tmp_path_factory):
    """Unpacks one split of a real data set, and returns its directory."""

    def unpack_split(name, split):
        directory = tmp_path_factory.getbasetemp() / name
        if not (directory / split).exists():
            with tarfile.open(real_data / name / f'{split}.tar.xz') as archive:
                archive.extractall(directory, filter='data')
        return directory / split

    return unpack_split
