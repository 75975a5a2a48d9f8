"""One test for each small patch module, named after it. The others have their own test files."""

import os
import pickle
import sys
from pathlib import Path
from unittest import mock

import lmdb
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.hooks import CheckpointHook, checkpoint_hook
from mmengine.optim import OneCycleLR
from mmengine.registry import DefaultScope
from mmengine.runner import CheckpointLoader, Runner
from mmengine.visualization import Visualizer
from PIL import Image
from support import encode_image

from docmm.compat import cpu_launcher
from docmm.weights.format import write_weights


def test_atomic_checkpoints_keeps_two_checkpoints_and_survives_failed_write(tmp_path):
    assert CheckpointHook(max_keep_ckpts=1).max_keep_ckpts == 2
    assert CheckpointHook(max_keep_ckpts=3).max_keep_ckpts == 3
    path = tmp_path / 'last_checkpoint'
    path.write_text('epoch_1.pth')
    with pytest.raises(OSError, match='full'), checkpoint_hook.open(str(path), 'w') as stream:
        stream.write('epo')
        raise OSError('the disk is full')
    assert path.read_text() == 'epoch_1.pth'


@pytest.mark.parametrize('is_bare_state_dict', [True, False])
def test_checkpoint_upgrade_renames_format_1_tensors(tmp_path, is_bare_state_dict):
    state_dict = {'global_head.wide_first.weight': torch.ones(1)}
    torch.save(state_dict if is_bare_state_dict else {'state_dict': state_dict}, tmp_path / 'a.pth')
    checkpoint = CheckpointLoader.load_checkpoint(str(tmp_path / 'a.pth'), 'cpu')
    assert list(checkpoint.get('state_dict', checkpoint)) == ['global_head.wide_conv1.weight']


@pytest.mark.parametrize('config_name', ['mine.py', 'child/mine.py'])
def test_config_dump_preserves_config_and_base(tmp_path, config_name):
    (tmp_path / 'child').mkdir()
    (tmp_path / 'child/mine.py').write_text("_base_ = '../mine.py'")
    (tmp_path / 'mine.py').write_text('value = 1  # comment')
    cfg = Config.fromfile(str(tmp_path / config_name))
    Runner.dump_config(mock.Mock(cfg=cfg, work_dir=str(tmp_path)))
    assert (tmp_path / 'mine.py').read_text() == 'value = 1  # comment'


@pytest.mark.parametrize(
    ('launcher', 'variable_names'),
    [
        ('pytorch', 'RANK WORLD_SIZE LOCAL_RANK'),
        ('slurm', 'SLURM_PROCID SLURM_NTASKS SLURM_LOCALID'),
        ('mpi', 'OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK'),
    ],
)
def test_cpu_launcher_reads_ranks_and_selects_gloo(launcher, variable_names):
    environment = dict(zip(variable_names.split(), '341', strict=True), MASTER_ADDR='127.0.0.1')
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch('torch.distributed.init_process_group') as init_process_group,
        mock.patch('atexit.register'),
    ):
        cpu_launcher.init_dist(launcher, backend='nccl')
        assert [os.environ[name] for name in ('RANK', 'WORLD_SIZE', 'LOCAL_RANK')] == list('341')
    assert init_process_group.call_args.args == ('gloo',)


@pytest.mark.parametrize(
    ('base', 'model_type'),
    [
        ('mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py', 'MaskRCNN'),
        ('mmocr::textdet/dbnet/_base_dbnet_resnet18_fpnc.py', 'DBNet'),
        ('docmm::table/lgpma/lgpma_tiny_9e_pubtables.py', 'docmm.LGPMA'),
    ],
)
def test_package_lookup_and_docmm_scheme_resolve_config_bases(tmp_path, base, model_type):
    (tmp_path / 'mine.py').write_text(f'_base_ = {base!r}\nmodel = dict(note=1)')
    cfg = Config.fromfile(str(tmp_path / 'mine.py'))
    assert cfg.model.type == model_type
    assert cfg.model.note == 1


def test_focal_loss_cuda_path_needs_no_compiled_operator():
    from mmdet.models.losses import focal_loss

    if hasattr(sys.modules['mmcv._ext'], '__file__'):
        pytest.skip('mmcv is compiled')
    logits = torch.randn(6, 2)
    labels = torch.arange(6) % 3
    expected = focal_loss.FocalLoss()(logits, labels, avg_factor=4)
    assert focal_loss.sigmoid_focal_loss(logits, labels, None, avg_factor=4) == expected


def test_lmdb_handles_lets_datasets_share_path_and_be_pickled(tmp_path):
    from mmocr.datasets import RecogLMDBDataset

    with lmdb.open(str(tmp_path)) as handle, handle.begin(write=True) as transaction:
        transaction.put(b'num-samples', b'1')
        transaction.put(b'label-000000001', b'word')
        transaction.put(b'image-000000001', encode_image(Image.new('RGB', (9, 5))))
    first = RecogLMDBDataset(ann_file=str(tmp_path))
    second = RecogLMDBDataset(ann_file=str(tmp_path))
    for dataset in (first, pickle.loads(pickle.dumps(second))):
        assert dataset[0]['instances'] == [{'text': 'word'}]
        assert dataset[0]['img'].shape == (5, 9, 3)


def test_math_text_lets_draw_texts_accept_dollar_signs():
    visualizer = Visualizer(image=np.zeros((40, 200, 3), np.uint8))
    assert visualizer.draw_texts(r'$5 ^^ \x $6', np.array([5, 5])).get_image().any()


def test_numpy_names_lets_imgaug_transforms_run():
    from mmocr.datasets.transforms import ImgAugWrapper

    image = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    with DefaultScope.overwrite_default_scope('mmocr'):
        flip = ImgAugWrapper([['Fliplr', 1.0]])
    assert (flip({'img': image})['img'] == image[:, ::-1]).all()
    assert np.int0([1.7]).tolist() == [1]


def test_one_cycle_state_has_no_callable():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    state = OneCycleLR(optimizer, eta_max=1.0, total_steps=10).state_dict()
    assert state['total_steps'] == 10
    assert not any(map(callable, state.values()))


def test_removed_hooks_accepts_none_for_any_default_hook():
    runner = mock.Mock()
    Runner.register_default_hooks(runner, {'checkpoint': None, 'loss_check': None})
    hook_types = [call.args[0]['type'] for call in runner.register_hook.call_args_list]
    assert len(hook_types) == 5
    assert 'CheckpointHook' not in hook_types


def test_weights_scheme_loads_safetensors_path_and_pretrained_name(tmp_path):
    path = Path(tmp_path, 'mine.safetensors')
    write_weights(path, {'bias': np.float32([0.5])}, {})
    assert CheckpointLoader.load_checkpoint(str(path))['state_dict']['bias'].tolist() == [0.5]
    assert CheckpointLoader.load_checkpoint('docmm://lgpma')['state_dict']
