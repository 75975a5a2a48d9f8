import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope

from docmm.engine.config import load_config
from docmm.errors import ModelError


def test_inferencer_parses_stored_config_without_executing_it(tmp_path):
    from mmdet.apis import DetInferencer

    def build_inferencer(config_source):
        torch.save({'meta': {'cfg': config_source}, 'state_dict': {}}, tmp_path / 'weights.pth')
        return DetInferencer(weights=str(tmp_path / 'weights.pth'), device='cpu', palette='coco')

    cfg = load_config('mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py')
    cfg.model.backbone.depth = 18
    cfg.model.neck.in_channels = [64, 128, 256, 512]
    cfg.model.test_cfg.rpn.max_per_img = 5
    cfg.model.test_cfg.rcnn.score_thr = 0
    cfg.test_dataloader.dataset.pipeline[1].scale = (64, 64)
    source = ''.join(f'{name} = {value!r}\n' for name, value in cfg.to_dict().items())
    marker_path = tmp_path / 'executed'
    create_marker = f'open({str(marker_path)!r}, "w")'
    with DefaultScope.overwrite_default_scope('mmdet'):
        detector = build_inferencer(
            f'{source}{create_marker}\nvisualizer = dict(type="DetLocalVisualizer")'
        )
        assert detector(np.zeros((40, 40, 3), np.uint8))['predictions'][0]['bboxes']
        for model in (f'dict(type={create_marker})', "dict(type='builtins.dict')"):
            with pytest.raises(ModelError, match='also pass a config file'):
                build_inferencer(f'{source}model = {model}')
    assert not marker_path.exists()
