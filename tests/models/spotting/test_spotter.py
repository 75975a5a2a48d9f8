"""The spotter's components, with untrained weights."""

import io

import lmdb
import numpy as np
import pytest
import shapely
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import DefaultScope
from mmengine.runner import CheckpointLoader
from PIL import Image
from support import ROOT, draw_grid, make_sans_renderer

from docmm.cli import launch
from docmm.errors import OptionError
from docmm.models.spotting.text_head import read_dictionary
from docmm.processing.spotting.geometry import (
    draw_masks,
    measure_word_size,
    plan_crops,
    trace_outline,
)
from docmm.registry import MODELS, TRANSFORMS
from docmm.structures import Word
from docmm.structures.labels import WordsLabel

CONFIG_DIRECTORY = ROOT / 'configs/spotting/roi_masking'
IMAGE, WORDS = draw_grid([['a', 'Bb'], ['12', '3.4']], size=16, width=4)
DETECTOR_MODULES = ('rpn_head', 'roi_head')


@pytest.fixture(autouse=True)
def set_seed_and_scope():
    torch.manual_seed(0)
    np.random.seed(0)
    with DefaultScope.overwrite_default_scope('docmm'):
        yield


def build_spotter(**options):
    cfg = launch.load_config(
        CONFIG_DIRECTORY / 'spotter_tiny.py', {'model.box_jitter': 0, **options}
    )
    return MODELS.build(cfg.model)


def compute_losses(model, *labels):
    pipeline = Compose(
        [dict(type='docmm.LoadImage', to_grayscale=True), dict(type='docmm.PackWordInputs')]
    )
    batch = pseudo_collate(
        [pipeline({'img': np.array(IMAGE), 'label': label.to_dict()}) for label in labels]
    )
    return model._run_forward(model.data_preprocessor(batch, True), 'loss')


def test_partial_label_trains_only_recognizer_and_backbone():
    model = build_spotter()
    for partial in (True, False):
        model.zero_grad()
        model.parse_losses(compute_losses(model, WordsLabel(WORDS, partial)))[0].backward()
        trained_modules = {
            name.split('.')[0]
            for name, parameter in model.named_parameters()
            if parameter.grad.any()
        }
        assert trained_modules == {
            'backbone',
            'neck',
            'text_head',
            *(() if partial else DETECTOR_MODULES),
        }


def test_partial_label_in_batch_does_not_change_detection_losses():
    model = build_spotter()
    results = []
    for labels in (
        [WordsLabel(WORDS)],
        [WordsLabel(WORDS[:1], is_partially_labeled=True), WordsLabel(WORDS)],
    ):
        torch.manual_seed(0)
        np.random.seed(0)
        batch_losses = compute_losses(model, *labels)
        results.append({name: value for name, value in batch_losses.items() if name != 'loss_text'})
    torch.testing.assert_close(*results)


def test_text_loss_respects_caseless_labels_and_ignored_regions():
    model = build_spotter()

    def compute_text_loss(text, *other_words, **flags):
        words = [Word(WORDS[0].polygon, text), *other_words]
        return compute_losses(model, WordsLabel(words, **flags))['loss_text'].item()

    assert compute_text_loss('A', caseless=True) < compute_text_loss('A') - 0.1
    assert compute_text_loss('7', caseless=True) == compute_text_loss('7')
    assert compute_text_loss('7', Word(WORDS[1].polygon, '')) == compute_text_loss('7')


@pytest.mark.parametrize('masking', [True, False])
def test_roi_masking_blocks_gradients_outside_mask(masking):
    head = build_spotter(**{'model.text_head.roi_masking': masking}).text_head
    fused = torch.randn(1, 64, 16, 16, requires_grad=True)
    box = np.array([(0.0, 0, 64, 64)])
    mask = draw_masks([np.array([0, 0, 16, 0, 64, 48, 64, 64, 48, 64, 0, 16])], box, 24)
    losses = head.loss(fused, np.zeros(1, int), box, mask, ['word'], np.zeros(1, bool))
    losses['loss_text'].backward()
    has_gradient = fused.grad[0].any(0)
    assert has_gradient.diagonal().all()
    assert has_gradient[:4, -4:].any() != masking


@pytest.mark.parametrize('seed', range(20))
def test_trace_outline_recovers_rasterized_polygon(seed):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 6) + np.linspace(0, rng.uniform(0.3, 2.5), 9)
    arc = np.stack([np.cos(angles), np.sin(angles)], 1)
    polygon = np.concatenate([80 * arc, 58 * arc[::-1]])
    box = np.concatenate([polygon.min(0), polygon.max(0)])
    outline = trace_outline(draw_masks([polygon], box[None], 18)[0], box)
    expected = shapely.Polygon(polygon)
    actual = shapely.Polygon(outline)
    assert (expected & actual).area / (expected | actual).area > 0.75
    assert measure_word_size(polygon, 12) == pytest.approx(22, rel=0.1)


@pytest.mark.parametrize('short_side', [None, 14])
def test_plan_crops_covers_each_box_once_within_size_limits(short_side):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 500, (3000, 2))
    boxes = np.hstack([corners, corners + np.exp(rng.uniform(-1, (7, 4), (3000, 2)))])
    plans = plan_crops(boxes, 4, short_side, 100)
    assert sorted(np.concatenate([group for group, _ in plans])) == list(range(3000))
    for group, (_, sizes, ys, xs) in plans:
        assert len(group) * ys.shape[1] * xs.shape[1] < 62_000
        assert 1 <= sizes.min() <= sizes.max() <= 100
    assert plan_crops(boxes[:0], 4, short_side, 100) == []


@pytest.mark.parametrize('seed', range(10))
def test_random_word_crop_keeps_box_aligned_with_foreground(seed):
    np.random.seed(seed)
    image = np.full((200, 300, 3), 255, np.uint8)
    image[90:110, 120:180] = 0
    results = {
        'img': image,
        'label': WordsLabel([Word.from_box((120, 90, 180, 110), 'word')]).to_dict(),
    }
    crop_cfg = dict(
        type='RandomWordCrop',
        size=(128, 256),
        rotation_probability=0.5,
        degradation_probability=0,
        inversion_probability=0,
    )
    for transform_cfg in (
        dict(type='LoadImage', to_grayscale=True),
        crop_cfg,
        dict(type='PackWordInputs'),
    ):
        results = TRANSFORMS.build(transform_cfg)(results)
    foreground = np.argwhere(results['inputs'][0].numpy() < 128)[:, ::-1]
    (box,) = results['data_samples'].gt_instances.bboxes
    expected = [*foreground.min(0), *foreground.max(0) + 1]
    assert box.numpy().clip(0, (256, 128) * 2).tolist() == pytest.approx(expected, abs=1.2)


def test_read_dictionary_normalizes_characters_and_rejects_long_lines(tmp_path):
    path = tmp_path / 'letters.txt'
    path.write_bytes('\ufeffa\r\ne\u0302\u0301 \r\n\r\n \r\n'.encode())
    assert read_dictionary(path) == ['a', 'ế', ' ']
    path.write_text('a\nbc')
    with pytest.raises(OptionError, match=r'letters.txt:2: expected one character'):
        read_dictionary(path)


def test_recognizer_trains_on_mmocr_lmdb_and_shares_spotter_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = ['Total', '42.50', 'invoice']
    with lmdb.open('crops.lmdb') as store, store.begin(write=True) as transaction:
        transaction.put(b'num-samples', b'3')
        for index, text in enumerate(texts, 1):
            stream = io.BytesIO()
            Image.fromarray(255 - np.pad(make_sans_renderer(26).render_mask(text), 2)).save(
                stream, 'JPEG'
            )
            transaction.put(b'image-%09d' % index, stream.getvalue())
            transaction.put(b'label-%09d' % index, text.encode())
    options = [
        f'{split}_dataloader.dataset.ann_file=crops.lmdb' for split in ('train', 'val', 'test')
    ]
    config = str(CONFIG_DIRECTORY / 'recognizer_tiny_word-crops.py')
    metrics = launch.run_testing([config, 'docmm://spotter', '--cfg-options', *options])
    assert metrics['recog/word_acc'] == 1
    launch.run_training([config, '--work-dir', 'run', '--cfg-options', *options])
    state_dict = CheckpointLoader.load_checkpoint('run/epoch_1.pth', 'cpu')['state_dict']
    missing, unexpected = build_spotter().load_state_dict(state_dict, strict=False)
    assert {name.split('.')[0] for name in missing} == set(DETECTOR_MODULES)
    assert not unexpected
