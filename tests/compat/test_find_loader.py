from pathlib import Path

import mmcv
import pytest
from mmcv.utils.ext_loader import check_ops_exist
from mmengine.utils.dl_utils import mmcv_full_available


@pytest.mark.parametrize('is_compiled', [check_ops_exist, mmcv_full_available])
def test_upstream_detects_whether_mmcv_is_compiled(is_compiled):
    assert is_compiled() == any(Path(mmcv.__file__).parent.glob('_ext*'))
