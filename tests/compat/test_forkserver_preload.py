from pathlib import Path

from support import LGPMA_TINY, run_python

PROBE_MODULE = """
import sys

IS_PRELOADED = 'mmdet.structures' in sys.modules

import cv2
from torch.utils.data import get_worker_info

from docmm.registry import TRANSFORMS


@TRANSFORMS.register_module()
class ProbeWorker:
    def __call__(self, results):
        print(f'worker={get_worker_info().id} {IS_PRELOADED=} threads={cv2.getNumThreads()}')
        return results
"""


def test_worker_runs_custom_transform_with_preloaded_modules(stores, isolated_runner):
    Path('probe.py').write_text(PROBE_MODULE)
    Path('mine.py').write_text(f"""
_base_ = {str(LGPMA_TINY)!r}
custom_imports = dict(imports=['probe'])
_base_.train_dataloader.dataset.pipeline.insert(0, dict(type='ProbeWorker'))
train_dataloader = dict(dataset=dict(ann_file={str(stores['table'])!r}, indices=2))
val_cfg = val_dataloader = val_evaluator = None
train_cfg = dict(max_epochs=1)
""")
    warning_filter = 'error:This process:DeprecationWarning'
    output = run_python('-W', warning_filter, '-m', 'docmm', 'train', 'mine.py')
    assert 'worker=0 IS_PRELOADED=True threads=1' in output
