"""Interoperability with the scripts, configs and models of mmocr and mmdet."""

import runpy
import sys
from pathlib import Path

import mmcv
import mmdet
import mmocr
import numpy as np
import pytest
import torch
from mmengine.hub import get_model
from mmengine.registry import DefaultScope
from mmengine.runner import CheckpointLoader
from support import LGPMA_TINY, draw_grid, get_layout, run_python

from docmm.cli import launch
from docmm.deploy.export import load_exported_model
from docmm.errors import OptionError
from docmm.weights.format import find_weights

requires_compiled_mmcv = pytest.mark.skipif(
    not any(Path(mmcv.__file__).parent.glob('_ext*')), reason='mmcv is not compiled'
)
for_both_packages = pytest.mark.parametrize('package', [mmocr, mmdet], ids=['mmocr', 'mmdet'])


@pytest.fixture(autouse=True)
def user_config(stores, isolated_runner):
    Path('mine.py').write_text(f"""
_base_ = __import__('docmm') and 'docmm::table/lgpma/{LGPMA_TINY.name}'
load_from = 'docmm://lgpma'
train_dataloader = dict(num_workers=0, dataset=dict(ann_file={str(stores['table'])!r}, indices=2))
test_dataloader = train_dataloader
val_cfg = val_dataloader = val_evaluator = None
train_cfg = dict(max_epochs=1)
""")
    with DefaultScope.overwrite_default_scope('docmm'):
        yield


def get_script_path(package, name):
    return str(Path(package.__file__).parent / '.mim/tools' / name)


def run_script_in_process(package, name, *args):
    """Run an upstream script in this process, which has already imported docmm."""
    path = get_script_path(package, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, 'argv', [path, *args])
        runpy.run_path(path, run_name='__main__')


def assert_trained_for_one_iteration(checkpoint_path):
    checkpoint = CheckpointLoader.load_checkpoint(checkpoint_path, 'cpu')
    pretrained = CheckpointLoader.load_checkpoint('docmm://lgpma', 'cpu')['state_dict']
    assert checkpoint['meta']['iter'] == 1
    assert checkpoint['state_dict'].keys() == pretrained.keys()
    differences = [
        (tensor - pretrained[name]).abs().max()
        for name, tensor in checkpoint['state_dict'].items()
        if tensor.ndim > 1
    ]
    assert 0 < torch.stack(differences).max() < 0.01


@for_both_packages
def test_upstream_scripts_train_and_visualize_docmm_model(package):
    run_script_in_process(package, 'train.py', 'mine.py', '--work-dir', 'work')
    assert_trained_for_one_iteration('work/epoch_1.pth')
    run_script_in_process(package, 'test.py', 'mine.py', 'work/epoch_1.pth', '--show-dir', 'images')
    assert len(list(Path('images').rglob('*.png'))) == 2


def test_upstream_script_resuming_from_exported_weights_raises_option_error():
    with pytest.raises(OptionError, match='has no training state'):
        run_script_in_process(mmocr, 'train.py', 'mine.py', '--resume')


@requires_compiled_mmcv
@for_both_packages
def test_upstream_scripts_run_unmodified_with_compiled_mmcv(package, stores):
    if package is mmdet and mmcv.__version__.startswith('2.2'):
        pytest.skip("mmdet's scripts import mmdet first, whose assertion rejects mmcv 2.2")
    run_python(get_script_path(package, 'train.py'), 'mine.py', '--work-dir', 'work')
    options = ['--cfg-options', f'test_dataloader.dataset.ann_file={stores["table"]}']
    output = run_python(
        get_script_path(package, 'test.py'), LGPMA_TINY, 'work/epoch_1.pth', *options
    )
    assert 'table/teds_struct' in output


def test_testing_in_config_directory_preserves_config_and_base():
    Path('child').mkdir()
    Path('child/mine.py').write_text("_base_ = '../mine.py'")
    expected_source = Path('mine.py').read_text()
    for config_path in ('mine.py', 'child/mine.py'):
        launch.run_testing([config_path, 'docmm://lgpma', '--work-dir', '.'])
        assert Path('mine.py').read_text() == expected_source


def test_training_runs_with_default_hooks_removed():
    overrides = ['default_hooks.checkpoint=None', 'default_hooks.loss_check=None']
    launch.run_training(['mine.py', '--work-dir', 'work', '--cfg-options', *overrides])
    assert [path.name for path in Path('work').glob('*.p*')] == ['mine.py']


def test_models_of_three_packages_run_alternately_with_docmm_backbone():
    from mmdet.apis import DetInferencer
    from mmocr.apis import TextDetInferencer

    pytest.importorskip('timm')
    backbone = dict(
        _delete_=True, type='docmm.TimmBackbone', name='resnet18', out_indices=[1, 2, 3, 4]
    )
    Path('det.py').write_text(
        "_base_ = 'mmdet::retinanet/retinanet_r18_fpn_1x_coco.py'\n"
        f'model = dict(backbone={backbone}, test_cfg=dict(score_thr=0))\n'
        '_base_.test_dataloader.dataset.pipeline[1].scale = (64, 64)\n'
    )
    Path('ocr.py').write_text(
        "_base_ = 'mmocr::textdet/dbnet/dbnet_resnet18_fpnc_1200e_icdar2015.py'\n"
        f'model = dict(backbone={backbone})\n'
        '_base_.test_dataloader.dataset.pipeline[1].scale = (64, 64)\n'
    )
    image = np.array(draw_grid()[0])
    object_detector = DetInferencer('det.py', device='cpu')
    text_detector = TextDetInferencer('ocr.py')
    table_model, pipeline = load_exported_model(find_weights('lgpma'))

    def run_models():
        boxes = object_detector(image)['predictions'][0]['bboxes']
        packed = pipeline({'img': image})
        (sample,) = table_model.test_step({key: [value] for key, value in packed.items()})
        text_predictions = text_detector(image, progress_bar=False)['predictions']
        return {'boxes': boxes, 'cells': get_layout(sample.pred_table), 'text': text_predictions}

    predictions = run_models()
    assert predictions['boxes']
    assert len(predictions['cells']) == 20
    assert run_models() == predictions


def test_mmocr_transform_augments_samples_of_docmm_config(monkeypatch):
    from mmocr.datasets.transforms import TorchVisionWrapper

    image_pairs = []
    upstream_transform = TorchVisionWrapper.transform

    def record_images(self, results):
        input_image = results['img'].copy()
        results = upstream_transform(self, results)
        image_pairs.append((input_image, results['img'].copy()))
        return results

    monkeypatch.setattr(TorchVisionWrapper, 'transform', record_images)
    Path('jitter.py').write_text("""
_base_ = 'mine.py'
_base_.train_dataloader.dataset.pipeline[:1] = [
    dict(type='docmm.LoadImage'),
    dict(type='mmocr.TorchVisionWrapper', op='ColorJitter', brightness=(0.8, 0.8)),
    dict(type='docmm.LoadImage', to_grayscale=True),
]
""")
    launch.run_training(['jitter.py', '--work-dir', 'work'])
    assert len(image_pairs) == 2
    for input_image, output_image in image_pairs:
        np.testing.assert_allclose(output_image, 0.8 * input_image, atol=1.01)
    assert_trained_for_one_iteration('work/epoch_1.pth')


def test_mmengine_hub_builds_docmm_model():
    assert type(get_model(f'docmm::table/lgpma/{LGPMA_TINY.name}')).__name__ == 'LGPMA'
