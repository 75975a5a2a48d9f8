"""Fault injection: runs a command in a subprocess that is killed, or has a file size limit."""

import multiprocessing
import os
import resource
import signal
import sys
import time
from multiprocessing import forkserver
from typing import override
from unittest import mock

from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import set_random_seed

from docmm.cli import main
from docmm.registry import HOOKS

_HANDLED_ERROR_STATUS = 10  # Distinct from 1, the status of an uncaught exception.
_OUTCOMES = {0: 'succeeded', _HANDLED_ERROR_STATUS: 'failed', -signal.SIGKILL: 'killed'}

# A separate server, since a runner replaces the preload list of the default one, and every command
# would then import these modules again.
_fork_server = forkserver.ForkServer()
_fork_server.set_forkserver_preload(
    ['docmm.cli.launch', 'docmm.datasets.transforms', 'docmm.models.registration', 'torch._dynamo']
)


@HOOKS.register_module()
class SeedPerIterationHook(Hook):
    """Seeds from the iteration number, so that a resumed run can equal an uninterrupted one."""

    @override
    def before_train(self, runner, **_):
        set_random_seed(runner.iter)

    before_train_iter = before_train

    @override
    def after_train_iter(self, runner, **_):
        set_random_seed(runner.iter + 1)


def _run_in_subprocess(argv, max_file_bytes, cache_directory):
    os.environ['DOCMM_CACHE'] = cache_directory
    Config.pretty_text = ''  # As in `isolated_runner`.
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    try:
        status = main(argv)
    except SystemExit as error:
        sys.exit(_HANDLED_ERROR_STATUS if isinstance(error.code, str) else error.code)
    sys.exit(_HANDLED_ERROR_STATUS if status == 1 else status)


def run_command(argv, timeout=None, max_file_bytes=None):
    """Run a docmm command in a subprocess.

    Args:
        argv: The arguments of ``docmm``.
        timeout: The number of seconds after which the process is killed.
        max_file_bytes: The file size limit, which simulates a full disk.

    Returns:
        The outcome, and the duration in seconds. The outcome is ``succeeded``, ``failed`` (with an
        error message), ``killed`` or ``crashed``.
    """
    process = multiprocessing.get_context('forkserver').Process(
        target=_run_in_subprocess, args=(argv, max_file_bytes, os.environ['DOCMM_CACHE'])
    )
    connect = _fork_server.connect_to_new_process
    with mock.patch.object(forkserver, 'connect_to_new_process', connect):
        process.start()
    start_time = time.monotonic()
    process.join(timeout)
    process.kill()
    process.join()
    return _OUTCOMES.get(process.exitcode, 'crashed'), time.monotonic() - start_time
