"""The number of CPU threads that inference may use."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from docmm.errors import OptionError

_CGROUP_ROOT = Path('/sys/fs/cgroup')
_CGROUP_MEMBERSHIPS = Path('/proc/self/cgroup')


def _read_fields(path: Path) -> list[str]:
    try:
        return path.read_text(errors='replace').split()
    except OSError:
        return []


def _iter_cpu_quotas() -> Iterator[float]:
    """Yield the quota, in CPUs, of each cgroup of this process and of its ancestors."""
    for membership in _read_fields(_CGROUP_MEMBERSHIPS):
        controllers, _, name = membership.partition(':')[2].partition(':')
        if controllers and 'cpu' not in controllers.split(','):
            continue
        cgroup = PurePosixPath(name.lstrip('/'))
        # A container may mount its own cgroup as the root, which is the last ancestor.
        for ancestor in (cgroup, *cgroup.parents):
            directory = _CGROUP_ROOT / controllers / ancestor
            # Version 2 of cgroups lists no controllers.
            names = ('cpu.cfs_quota_us', 'cpu.cfs_period_us') if controllers else ('cpu.max',)
            fields = [field for name in names for field in _read_fields(directory / name)]
            if len(fields) == 2 and all(field.isdecimal() and int(field) for field in fields):
                yield int(fields[0]) / int(fields[1])


def _count_affinity_cpus() -> int:
    if hasattr(os, 'sched_getaffinity'):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def get_requested_thread_count() -> int | None:
    """Read ``OMP_NUM_THREADS``, which :func:`limit_threads` also sets.

    Returns:
        Its count for the outermost level, or None if that is not a positive integer.
    """
    text = os.environ.get('OMP_NUM_THREADS', '').partition(',')[0].strip()
    return int(text) or None if text.isdecimal() else None


def get_cpu_count() -> int:
    """Count the CPUs that this process may use.

    Returns:
        The minimum of the CPU affinity, the cgroup quotas (rounded up) and ``OMP_NUM_THREADS``.
    """
    cpu_count = min([_count_affinity_cpus(), *map(math.ceil, _iter_cpu_quotas())])
    return min(cpu_count, get_requested_thread_count() or cpu_count)


def limit_threads(thread_count: int | None = None) -> None:
    """Limit the thread pools of this process. Call it before a model is loaded.

    The limit applies to ONNX Runtime, torch, OpenCV, BLAS and child processes that use OpenMP.

    Args:
        thread_count: The maximum size of each pool, which overrides ``OMP_NUM_THREADS``. None
            applies :func:`get_cpu_count`.

    Raises:
        OptionError: ``thread_count`` is less than 1.
    """
    import cv2

    if thread_count is not None:
        if thread_count < 1:
            raise OptionError(f'thread_count must be at least 1, got {thread_count}', 'threads')
        os.environ['OMP_NUM_THREADS'] = str(thread_count)
    cpu_count = get_cpu_count()
    if thread_count is None and cpu_count == _count_affinity_cpus():
        return  # Each library finds this count by itself.
    is_blas_limited = thread_count is None and get_requested_thread_count() == cpu_count
    os.environ['OMP_NUM_THREADS'] = str(cpu_count)  # torch reads it when it is imported.
    cv2.setNumThreads(cpu_count)
    if not is_blas_limited:
        from threadpoolctl import threadpool_limits

        threadpool_limits(cpu_count)
    if torch := sys.modules.get('torch'):
        torch.set_num_threads(cpu_count)
