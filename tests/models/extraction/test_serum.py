"""SeRum's components, and its training, export and inference."""

import contextlib
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from support import ROOT

from docmm.apis import ExtractInferencer
from docmm.cli import launch, main
from docmm.errors import InputError
from docmm.imaging.text_rendering import TextRenderer, list_font_families
from docmm.models.backbones.timm_backbone import TimmBackbone
from docmm.models.exportable import TorchOps
from docmm.models.layers.token_merge import TokenMerge
from docmm.models.layers.transformer import TextDecoder
from docmm.processing.extraction.attention_prior import compute_attention_prior
from docmm.processing.extraction.cached_decoder import CachedBeamDecoder, DecoderInputs
from docmm.runtime.beam_search import END, run_beam_search

RECORDS = [{'shop': 'Zoë', 'item': {'n': '12'}}, {'shop': 'Bob'}]
SMALL_CONFIG = f"""
_base_ = {str(ROOT / 'configs/understanding/serum/serum_tiny_receipts.py')!r}
model = dict(
    query_decoder=dict(num_learned_queries=4, num_heads=4, num_layers=1, context_dilations=(1,)),
    decoder=dict(channels=64, num_heads=4, hidden_size=64, num_layers=1),
    keep_ratio=0.5,
    max_length=20,
    train_cfg=dict(keep_ratios=(0.3, 1)),
)
train_dataloader = dict(dataset=dict(ann_file='store', pipeline=_base_.test_pipeline))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file='store'))
train_cfg = dict(max_iters=160, val_interval=160)
optim_wrapper = dict(optimizer=dict(lr=5e-3))
"""


def test_token_merge_keeps_top_tokens_and_propagates_gradients_to_all():
    torch.manual_seed(0)
    merge = TokenMerge(8)
    tokens = torch.randn(2, 6, 8)
    scores = torch.rand(2, 6)
    torch.nn.init.normal_(merge.value.weight)
    sorted_tokens, order = merge(tokens, scores, 6)
    assert torch.equal(sorted_tokens[1], tokens[1, order[1]])
    merged, kept_indices = merge(tokens.requires_grad_(), scores, 2)
    assert torch.equal(kept_indices, scores.topk(2).indices)
    merged[0].sum().backward()
    assert tokens.grad[0].any(1).all()
    assert not tokens.grad[1].any()


@pytest.mark.parametrize('name', ['resnet10t', 'swin_tiny_patch4_window7_224'])
def test_timm_backbone_returns_channels_first(name):
    (features,) = TimmBackbone(name, (0,), in_chans=1)(torch.zeros(1, 1, 224, 224))
    assert features.shape[2] == features.shape[3]


@torch.no_grad()
def test_cached_decoding_matches_teacher_forcing():
    torch.manual_seed(0)
    decoder = TextDecoder(8, 5, channels=16, num_heads=2, hidden_size=16, num_layers=2)
    memory = decoder.compute_cross_attention_kv(torch.randn(1, 7, 8))
    conditions = torch.randn(6, 16)
    bias = torch.randn(6, 7)
    model = SimpleNamespace(
        ops=TorchOps(torch.device('cpu')), get_function=lambda _: decoder._decode_step
    )
    other_page = DecoderInputs(
        np.ones((2, 16), np.float32),
        bias[:2, :3],
        [tensor[:, :, :3] + 1 for tensor in memory],
        np.zeros((3, 2)),
    )
    page = DecoderInputs(conditions.numpy(), bias, memory, np.zeros((7, 2)))
    beams = run_beam_search(CachedBeamDecoder(model, [other_page, page]), 8, 1, 6)[2:]
    # The lengths differ, so some sequences are removed from the batch early.
    assert len({len(hypothesis.tokens) for (hypothesis,) in beams}) > 1
    for query_index, (hypothesis,) in enumerate(beams):
        input_ids = torch.tensor([END, *hypothesis.tokens])
        length = len(input_ids)
        logits, *_ = decoder(
            input_ids[None],
            torch.arange(length).float()[None],
            conditions[query_index],
            torch.ones(length, length).tril().log(),
            bias[None, None, None, query_index],
            memory,
        )
        expected = logits[0].log_softmax(1)[torch.arange(length - 1), input_ids[1:]].tolist()
        assert hypothesis.log_probabilities[: length - 1] == pytest.approx(expected, abs=1e-4)


def test_attention_prior_favors_next_position_then_next_line():
    token_positions = np.array([(21, 10), (2, 13), (40, 10), (10, 10), (21, 4)], float)
    last_positions = np.array([(20, 10), (np.nan, np.nan)])
    prior, undefined_prior = compute_attention_prior(token_positions, last_positions)
    adjacent, next_line, far_right, left, above = prior
    assert adjacent > 10 * next_line > 10 * far_right > 10 * max(left, above) > 0
    assert np.isnan(undefined_prior).all()


def write_page(path, record):
    """Render the values of ``record`` to ``path``, and return the page's label."""
    renderer = TextRenderer(list_font_families(False)[0].regular, 30, 0, 2)
    image = Image.new('L', (300, 200), 255)
    texts = [record['shop'], *record.get('item', {}).values()]
    words = renderer.draw(ImageDraw.Draw(image), texts, (100, 40))
    image.save(path)
    return {
        'image': path.name,
        'fields': record,
        'boxes': {key: word.bbox for key, word in zip(record, words, strict=True)},
        'questions': [{'question': 'How many?', 'answers': texts[1:]}],
        'lines': [{'bbox': word.bbox, 'text': word.text} for word in words],
    }


@pytest.fixture(scope='module')
def training_run(tmp_path_factory):
    """A directory with two pages and a small model that is overfit to them, and their labels."""
    directory = tmp_path_factory.mktemp('serum')
    labels = [
        write_page(directory / f'{index}.png', record) for index, record in enumerate(RECORDS)
    ]
    with contextlib.chdir(directory):
        Path('labels.jsonl').write_text('\n'.join(map(json.dumps, labels)))
        assert main(['data', 'convert', 'fields', 'labels.jsonl', '--out', 'store']) == 0
        Path('base.py').write_text(SMALL_CONFIG)
        expected_hint = r"model = dict\(keys=\['shop', 'item'\], inner_keys=\['n'\]\)"
        with pytest.raises(InputError, match=expected_hint) as error_info:
            launch.run_training(['base.py'])
        message = str(error_info.value)
        Path('custom.py').write_text("_base_ = 'base.py'\n" + message[message.index('model = ') :])
        launch.run_training(['custom.py'])
        checkpoint = 'work_dirs/custom/iter_160.pth'
        scores = launch.run_testing(['custom.py', checkpoint, '--show-dir', 'visualizations'])
        assert set(scores.values()) == {1}
        assert main(['export', 'custom.py', checkpoint, '--out', 'custom.safetensors']) == 0
    return directory, labels


def test_extract_command_writes_fields_answers_and_lines(training_run, tmp_path):
    directory, labels = training_run
    Image.new('L', (300, 200), 255).save(tmp_path / 'blank.png')
    inputs = [directory / '0.png', directory / '1.png', tmp_path / 'blank.png']
    command = ['extract', *map(str, inputs), '--out', str(tmp_path / 'out'), '--vis']
    command += ['--model', str(directory / 'custom.safetensors')]
    assert main([*command, '--question', 'how  MANY?', '--lines']) == 0
    first, second, blank = (
        json.loads((tmp_path / f'out/{path.stem}.json').read_bytes())['pages'][0] for path in inputs
    )
    assert {key: field['text'] for key, field in first['fields'].items()} == RECORDS[0]
    for key, field in first['fields'].items():
        assert field['bbox'] == pytest.approx(labels[0]['boxes'][key], abs=17)
        assert field['score'] > 0.2
    assert first['answers']['how  MANY?']['text'] == '12'
    assert {line['text'] for line in first['lines']} == {'Zoë', '12'}
    assert second['fields']['item'] is None
    assert second['answers']['how  MANY?'] is None
    assert blank['fields'] == {'shop': None, 'item': None}
    assert blank['lines'] == []
    with pytest.raises(SystemExit, match="not trained for 'total'; its keys are shop, item"):
        main([*command, '--keys', 'shop,total'])


def test_field_is_independent_of_other_queries(training_run):
    directory, _ = training_run
    inferencer = ExtractInferencer(directory / 'custom.safetensors')
    expected = inferencer.run(directory / '0.png', keys='shop')[0].content.fields['shop']
    actual = inferencer.run(directory / '0.png', questions='Who?')[0].content.fields['shop']
    assert (actual.value, actual.bbox) == (expected.value, expected.bbox)
    assert np.isclose(actual.score, expected.score, atol=1e-4)


def test_total_mode_decodes_full_record(training_run):
    directory, _ = training_run
    inferencer = ExtractInferencer(directory / 'custom.safetensors')
    (result,) = inferencer.run(directory / '0.png', total=True, keep_ratio=1)
    assert result.content.record == RECORDS[0]
