"""mmengine's launchers and distributed wrapper assume CUDA. A CPU needs gloo, and no device IDs."""

import atexit
import os
import subprocess
import time
from datetime import timedelta
from typing import Any

# By launcher: the environment variables that hold the rank, the world size and the local rank.
_RANK_VARIABLES = {
    'pytorch': ('RANK', 'WORLD_SIZE', 'LOCAL_RANK'),
    'slurm': ('SLURM_PROCID', 'SLURM_NTASKS', 'SLURM_LOCALID'),
    'mpi': ('OMPI_COMM_WORLD_RANK', 'OMPI_COMM_WORLD_SIZE', 'OMPI_COMM_WORLD_LOCAL_RANK'),
}
_SHUTDOWN_DELAY_SECONDS = 0.2


def init_dist(launcher: str, timeout: float = 1800, **_: Any) -> None:
    """Join the gloo process group at ``MASTER_ADDR`` and ``MASTER_PORT``.

    Args:
        launcher: ``pytorch``, ``slurm`` or ``mpi``.
        timeout: The timeout of collective operations, in seconds.
    """
    import torch.distributed

    rank, world_size, local_rank = (os.environ[name] for name in _RANK_VARIABLES[launcher])
    os.environ.update(RANK=rank, WORLD_SIZE=world_size, LOCAL_RANK=local_rank)
    os.environ.setdefault('MASTER_PORT', '29500')
    if launcher == 'slurm' and 'MASTER_ADDR' not in os.environ:
        command = ['scontrol', 'show', 'hostname', os.environ['SLURM_NODELIST']]
        os.environ['MASTER_ADDR'] = subprocess.check_output(command, text=True).split()[0]
    torch.distributed.init_process_group('gloo', timeout=timedelta(seconds=timeout))
    atexit.register(_destroy_process_group)


def _destroy_process_group() -> None:
    """Stop gloo's threads. One that frees a tensor during interpreter shutdown aborts Python."""
    import torch.distributed

    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
    # The threads persist while a model references the group. Release the GIL so that they finish.
    time.sleep(_SHUTDOWN_DELAY_SECONDS)


def apply_patch() -> None:
    """Replace ``init_dist`` and clear the wrapper's ``device_ids``, if the device is a CPU."""
    from mmengine.device import get_device
    from mmengine.model import MMDistributedDataParallel
    from mmengine.runner import runner

    if get_device() != 'cpu':
        return
    upstream_init = MMDistributedDataParallel.__init__

    def init_wrapper(self: Any, *args: Any, **kwargs: Any) -> None:
        upstream_init(self, *args, **(kwargs | {'device_ids': None}))

    MMDistributedDataParallel.__init__ = init_wrapper
    runner.init_dist = init_dist
