import os
import subprocess
import sys

import pytest

from docmm.runtime import onnx_runtime, threads


@pytest.fixture(autouse=True)
def use_mock_host(tmp_path, monkeypatch):
    monkeypatch.setattr(threads, '_count_affinity_cpus', lambda: 64)
    monkeypatch.setattr(threads, '_CGROUP_ROOT', tmp_path)
    monkeypatch.setattr(threads, '_CGROUP_MEMBERSHIPS', tmp_path / 'cgroup')
    monkeypatch.delenv('OMP_NUM_THREADS', raising=False)


@pytest.mark.parametrize(
    ('membership', 'files', 'expected'),
    [
        ('0::/', {'cpu.max': 'max 100000'}, 64),
        ('0::/', {'cpu.max': '150000 100000'}, 2),
        ('0::/a/b', {'a/cpu.max': '300000 100000', 'a/b/cpu.max': '900000 100000'}, 3),
        ('1:cpu:/', {'cpu/cpu.cfs_quota_us': '-1', 'cpu/cpu.cfs_period_us': '100000'}, 64),
        (
            '2:cpuset:/\n1:cpu,cpuacct:/docker/a',
            {'cpu,cpuacct/cpu.cfs_quota_us': '5000', 'cpu,cpuacct/cpu.cfs_period_us': '10000'},
            1,
        ),
    ],
)
def test_cpu_count_follows_cgroup_quota(tmp_path, membership, files, expected):
    for name, content in {'cgroup': membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + '\n')
    assert threads.get_cpu_count() == expected


@pytest.mark.parametrize(
    ('value', 'expected'), [('3', 3), ('4,2', 4), ('16', 16), ('99', 64), ('0', 8), ('x', 8)]
)
def test_onnx_thread_count_follows_omp_num_threads(monkeypatch, value, expected):
    monkeypatch.setenv('OMP_NUM_THREADS', value)
    assert onnx_runtime._create_session_options().intra_op_num_threads == expected


def test_limit_threads_overrides_environment_for_each_library():
    script = (
        'import cv2, threadpoolctl; from docmm.runtime import threads; threads.limit_threads(1); '
        "counts = [pool['num_threads'] for pool in threadpoolctl.threadpool_info()]; "
        'assert {threads.get_cpu_count(), cv2.getNumThreads(), *counts} == {1}'
    )
    environment = os.environ | {'OMP_NUM_THREADS': '2'}
    subprocess.run([sys.executable, '-c', script], env=environment, check=True, timeout=60)
