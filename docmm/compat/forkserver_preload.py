"""mmengine selects the start method of data loader workers, but preloads no module for them.

docmm's configs select ``forkserver``, since forking a process that has threads can deadlock. Each
worker would then import torch in every epoch, and import mmdet before docmm's patches.
"""

import multiprocessing
from typing import Any

_PRELOADED_MODULES = ['docmm', 'mmengine.runner', 'mmcv.transforms', 'mmdet.structures']


def apply_patch() -> None:
    """Make a runner that selects ``forkserver`` preload docmm and OpenMMLab in the server."""
    from mmengine.runner import runner

    set_multi_processing = runner.set_multi_processing

    def configure_workers(**options: Any) -> None:
        if options.get('mp_start_method') == 'forkserver':
            multiprocessing.set_forkserver_preload(_PRELOADED_MODULES)
        set_multi_processing(**options)

    runner.set_multi_processing = configure_workers
