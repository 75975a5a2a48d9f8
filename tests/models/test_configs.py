"""Every config builds, trains and predicts, on the CPU and on a GPU."""

import copy
import functools
import math

import numpy as np
import pytest
import torch
from mmengine.config import ConfigDict
from mmengine.dataset import Compose, pseudo_collate
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DefaultScope
from mmengine.runner import CheckpointLoader
from support import CONFIGS, LGPMA_TINY, assert_cells_tile_grid, draw_grid, get_layout

from docmm.engine.amp import has_cpu_bf16
from docmm.engine.config import load_config
from docmm.io.files import encode_png
from docmm.latex.grammar import is_well_formed
from docmm.processing.table.registry import TableInput
from docmm.registry import MODELS
from docmm.structures import Cell, Table, Word
from docmm.structures.labels import FieldsLabel, TableLabel, WordsLabel

# An example is an image and the boxes from which `make_label` builds the label of any task.
GRID_IMAGE, GRID_WORDS = draw_grid([['a', 'bb'], ['12', '3.4'], ['5', '67']], 12, 4)
BLANK_IMAGE = np.full((40, 60, 3), 255, np.uint8)
GRID_EXAMPLE = GRID_IMAGE, [word.bbox for word in GRID_WORDS]
BLANK_EXAMPLE = BLANK_IMAGE, []
LARGE_BACKBONES = {'ResNet', 'docmm.TimmBackbone'}

load_cached_config = functools.cache(load_config)


def select_configs():
    """Return one config for each distinct combination of model, pipelines and optimizer type."""
    paths_by_content = {}
    for path in CONFIGS:
        cfg = load_cached_config(path)
        datasets = cfg.train_dataloader.dataset, cfg.test_dataloader.dataset
        # A config without a task reads mmocr's datasets, and has separate tests.
        if 'task' in cfg.test_dataloader.dataset:
            pipelines = [dataset.pipeline for dataset in datasets]
            content = cfg.model, pipelines, cfg.optim_wrapper.type, cfg.optim_wrapper.optimizer.type
            paths_by_content.setdefault(repr(content), path)
    return list(paths_by_content.values())


parametrize_configs = pytest.mark.parametrize('path', select_configs(), ids=lambda path: path.stem)


@pytest.fixture(autouse=True)
def seeded_docmm_scope():
    torch.manual_seed(0)
    np.random.seed(0)
    with DefaultScope.overwrite_default_scope('docmm'):
        yield


@pytest.fixture(autouse=True)
def shallow_resnet(monkeypatch):
    """Build ResNet-50 with two blocks in each stage, which keeps its widths and strides."""
    from mmdet.models import ResNet

    block_type, _ = ResNet.arch_settings[50]
    monkeypatch.setitem(ResNet.arch_settings, 50, (block_type, (2, 2, 2, 2)))


def find_transform(cfg, type_name):
    pipeline = cfg.train_dataloader.dataset.pipeline
    return next((step for step in pipeline if step.type == f'docmm.{type_name}'), None)


def reduce_config(cfg):
    """Reduce depths, lengths, RoI counts and image sizes for speed, and disable downloads."""
    model = cfg.model
    backbone = model.get('backbone', ConfigDict())
    if 'init_cfg' in backbone:
        backbone.init_cfg = None
    if backbone.get('name', '').startswith('swin'):
        backbone.update(pretrained=False, depths=(1, 1, 1, 1))
        model.decoder.num_layers = 1
        model.query_decoder.num_layers = 1
    if 'decoder' in model:
        model.max_length = 8
    if 'text_head' in model:
        model.text_head.max_length = 8
        model.test_cfg.rpn.max_per_img = 8
        model.train_cfg.rcnn.sampler.num = 16
        if model.test_cfg.get('short_side'):
            model.test_cfg.short_side = 48
    elif 'roi_head' in model and backbone.type in LARGE_BACKBONES:
        model.test_cfg.rpn.max_per_img = 16
        model.train_cfg.rcnn.sampler.num = 16
    for type_name, options in {
        'RandomWordCrop': {'size': (48, 80), 'short_sides': (48, 64)},
        'ResizeTable': {'bounds': (96, 128), 'min_bounds': None},
        'RandomPairCrop': {'size': 32},
    }.items():
        if transform := find_transform(cfg, type_name):
            transform.update(options)


def build_model(path, **options):
    cfg = copy.deepcopy(load_cached_config(path))
    cfg.merge_from_dict(options)
    reduce_config(cfg)
    model = MODELS.build(cfg.model)
    model.init_weights()
    return cfg, model


def make_label(cfg, image, boxes):
    words = [Word.from_box(box, 'ab') for box in boxes]
    match cfg.test_dataloader.dataset.task:
        case 'enhance':
            return {'mode': cfg.model.modes[0], 'target': encode_png(image), 'text': None}
        case 'formula':
            return {'latex': 'x^2 ' * len(boxes), 'tokens': None}
        case 'spotting':
            return WordsLabel(words).to_dict()
        case 'extraction':
            return FieldsLabel(
                {'date': 'ab'} if boxes else {}, {'date': boxes}, (), words
            ).to_dict()
        case 'table':  # two columns and one header row
            table = Table.from_cells(
                Cell(index // 2, index % 2, bbox=box, header=index < 2)
                for index, box in enumerate(boxes)
            )
            return TableLabel(table).to_dict()
        case _:
            return {'tables': [{'bbox': box, 'rotated': False} for box in boxes]}


def make_batch(cfg, split, *examples):
    pipeline = Compose(cfg[f'{split}_dataloader'].dataset.pipeline)
    items = []
    for image, boxes in examples:
        image = np.array(image)
        label = make_label(cfg, image, boxes)
        items.append(pipeline({'img': image, 'img_path': 'x', 'label': label}))
    return pseudo_collate(items)


def compute_losses(cfg, model, *examples):
    data = model.data_preprocessor(make_batch(cfg, 'train', *examples), True)
    return model.train()._run_forward(data, 'loss')


def get_gradients(model):
    return [parameter.grad for parameter in model.parameters() if parameter.requires_grad]


def run_backward_pass(cfg, model, *examples):
    """Assert that all losses and gradients are finite, and return the names of the losses."""
    model.zero_grad()
    total_loss, logged_losses = model.parse_losses(compute_losses(cfg, model, *examples))
    total_loss.backward()
    assert all(loss.isfinite() for loss in logged_losses.values())
    # A parameter without a gradient would hang distributed training.
    for gradient in get_gradients(model):
        assert gradient is not None
        assert gradient.isfinite().all()
    return set(logged_losses)


@torch.no_grad()
def predict(cfg, model, *examples):
    return model.eval().test_step(make_batch(cfg, 'test', *examples))


@torch.no_grad()
def run_tensor_mode(cfg, model, example):
    inputs = model.data_preprocessor(make_batch(cfg, 'test', example))['inputs']
    return model.eval()(inputs, mode='tensor')


def flatten_tensors(outputs):
    if isinstance(outputs, torch.Tensor):
        return [outputs]
    return [tensor for output in outputs for tensor in flatten_tensors(output)]


@parametrize_configs
def test_blank_and_degenerate_labels_give_same_loss_terms_and_finite_gradients(path):
    cfg, model = build_model(path)
    degenerate_boxes = [(5, 5, 5, 5), (30, 8, 30, 20), (0, 39, 60, 39), (-9, -9, 70, 50)]
    expected_names = run_backward_pass(cfg, model, GRID_EXAMPLE, BLANK_EXAMPLE)
    for boxes in ([], degenerate_boxes, degenerate_boxes[:1]):
        assert run_backward_pass(cfg, model, (BLANK_IMAGE, boxes)) == expected_names


def assert_valid_detections(instances, image_shape):
    height, width = image_shape
    boxes = instances.bboxes
    assert boxes.shape == (len(instances), 4)
    assert (boxes[:, :2] <= boxes[:, 2:]).all()
    assert ((boxes >= 0) & (boxes <= boxes.new_tensor([width, height] * 2))).all()
    assert ((instances.scores > 0) & (instances.scores <= 1)).all()
    assert (instances.scores.diff() <= 0).all()
    assert set(instances.labels.tolist()) <= {0, 1}


@parametrize_configs
def test_untrained_model_predicts_well_formed_results(path):
    cfg, model = build_model(path)
    task = cfg.test_dataloader.dataset.task
    if task == 'table-detection':
        model.test_cfg.score_thr = 0  # An untrained detector has no box above the threshold.
    grid, blank = predict(cfg, model, GRID_EXAMPLE, BLANK_EXAMPLE)
    match task:
        case 'enhance':
            channels = () if cfg.model.modes == ['binarize'] else (3,)
            assert grid.pred_img.shape == (GRID_IMAGE.height, GRID_IMAGE.width, *channels)
            assert blank.pred_img.shape == (40, 60, *channels)
            assert grid.pred_img.dtype == np.uint8
        case 'formula':
            assert is_well_formed(grid.pred_text.item.split())
            assert blank.pred_text.item == ''
        case 'spotting':
            assert set(grid.pred_instances.keys()) == {'polygons', 'texts', 'scores'}
            assert blank.pred_words == []
        case 'extraction':
            assert list(grid.pred_extraction.fields) == model.settings['keys']
            assert blank.pred_extraction.record == {}
        case 'table':
            assert_cells_tile_grid(grid.pred_table)
            assert blank.pred_table.cells == []
        case _:
            assert 0 < len(grid.pred_instances) <= model.test_cfg.max_per_img
            assert_valid_detections(grid.pred_instances, grid.img_shape)

    outputs = flatten_tensors(run_tensor_mode(cfg, model, GRID_EXAMPLE))
    assert outputs
    for output in outputs:
        assert output.dtype == torch.float32
        assert output.isfinite().all()
        assert output.min() < output.max()


@parametrize_configs
def test_bf16_autocast_on_cpu_gives_float32_loss_and_all_gradients(path):
    backbone = load_cached_config(path).model.get('backbone', {})
    if backbone.get('type') in LARGE_BACKBONES and not has_cpu_bf16():
        pytest.skip('this CPU would take minutes to emulate bf16 for a large model')
    cfg, model = build_model(path)
    with torch.autocast('cpu', dtype=torch.bfloat16):
        losses = compute_losses(cfg, model, GRID_EXAMPLE)
    total_loss, _ = model.parse_losses(losses)
    total_loss.backward()
    assert total_loss.dtype == torch.float32
    assert total_loss.isfinite()
    assert all(gradient is not None for gradient in get_gradients(model))


@functools.cache
def get_lgpma_loss_names():
    return run_backward_pass(*build_model(LGPMA_TINY), GRID_EXAMPLE)


@pytest.mark.parametrize(
    ('option', 'value', 'removed_losses'),
    [
        ('global_head', None, {'loss_cell_mask', 'loss_global_pyramid'}),
        ('roi_head.mask_head', None, {'loss_text_mask', 'loss_local_pyramid'}),
        *(
            (f'test_cfg.recovery.{stage}', False, set())
            for stage in ('refine', 'rescore', 'search_blanks', 'merge_blanks', 'header')
        ),
    ],
)
def test_lgpma_trains_and_predicts_with_stage_disabled(option, value, removed_losses):
    cfg, model = build_model(LGPMA_TINY, **{f'model.{option}': value})
    model.load_state_dict(
        CheckpointLoader.load_checkpoint('docmm://lgpma')['state_dict'], strict=False
    )
    assert get_lgpma_loss_names() - run_backward_pass(cfg, model, GRID_EXAMPLE) == removed_losses
    table = predict(cfg, model, (draw_grid()[0], []))[0].pred_table
    assert table.shape == (5, 4)
    assert table.header_row_count == (0 if 'header' in option else 1)


def test_lgpma_prediction_is_independent_of_batch():
    cfg, model = build_model(LGPMA_TINY)
    model.load_state_dict(CheckpointLoader.load_checkpoint('docmm://lgpma')['state_dict'])
    expected = predict(cfg, model, GRID_EXAMPLE)[0].pred_table
    actual = predict(cfg, model, GRID_EXAMPLE, (draw_grid()[0], []))[0].pred_table
    assert expected.cells
    assert actual == expected


@pytest.mark.gpu
@pytest.mark.parametrize('use_amp', [False, True])
@parametrize_configs
def test_model_trains_on_cuda_and_matches_cpu_outputs(path, use_amp):
    cfg, model = build_model(path)
    if use_amp:
        cfg.optim_wrapper.type = 'docmm.AmpOptimWrapper'
    cfg.optim_wrapper.optimizer.lr = 1e-5
    optimizer = build_optim_wrapper(model.cuda().train(), cfg.optim_wrapper)
    for example in (GRID_EXAMPLE, BLANK_EXAMPLE):
        losses = model.train_step(make_batch(cfg, 'train', example), optimizer)
        assert math.isfinite(losses['loss'].item())
    cpu_model = copy.deepcopy(model).cpu()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        actual = run_tensor_mode(cfg, model, GRID_EXAMPLE)
        expected = run_tensor_mode(cfg, cpu_model, GRID_EXAMPLE)
    torch.testing.assert_close(actual, expected, atol=2e-2, rtol=2e-2, check_device=False)
    assert len(predict(cfg, model, GRID_EXAMPLE)) == 1


@pytest.mark.gpu
@pytest.mark.parametrize('name', ['lgpma', 'split-merge'])
def test_pretrained_table_model_predicts_same_layout_on_cuda(name):
    from docmm.deploy.table_models import StructureModel

    image = np.array(draw_grid()[0])
    expected = StructureModel(name, 'cpu').predict(TableInput(image), [])
    actual = StructureModel(name, 'cuda').predict(TableInput(image), [])
    assert get_layout(actual) == get_layout(expected)
