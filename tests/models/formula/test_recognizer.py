import math

import numpy as np
import pytest
import torch
from mmengine.runner.checkpoint import load_state_dict
from support import ROOT

from docmm.engine.config import load_config
from docmm.latex.grammar import get_closing_tokens, is_well_formed
from docmm.processing.formula.predictor import INPUT_SCALE
from docmm.registry import MODELS
from docmm.runtime.beam_search import END

CONFIG_NAMES = ('im2latex_tiny_printed', 'im2latex_paper_15e', 'im2latex-cnn_paper_15e')
IMAGES = [
    np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    for shape in ((17, 61), (43, 30))
]


def build_model(config_name=CONFIG_NAMES[0], **overrides):
    torch.manual_seed(0)
    config = load_config(ROOT / f'configs/formula/im2latex/{config_name}.py')
    return MODELS.build(config.model | overrides).eval()


def patch_predictions(model, tokens):
    """Make the decoder strongly prefer each of ``tokens`` in turn, and then ``END``."""
    token_ids = iter(model.vocabulary.encode(tokens))

    def add_bias(module, inputs, logits):
        return logits + 50 * (torch.arange(logits.shape[2]) == next(token_ids, END))

    model.decoder.classifier.register_forward_hook(add_bias)


@pytest.mark.parametrize('config_name', CONFIG_NAMES)
def test_encoder_features_are_independent_of_padding(config_name):
    model = build_model(config_name)
    (batch_features,) = model([torch.from_numpy(image[None]) for image in IMAGES])
    for features, image in zip(batch_features, IMAGES, strict=True):
        _, _, values = model.run('encode', image[None, None] * INPUT_SCALE)
        expected = values[..., : features.shape[2]]
        height, width = expected.shape[:2]
        np.testing.assert_allclose(features[:height, :width].detach(), expected, atol=1e-4)
    if config_name == 'im2latex_paper_15e':
        assert expected.shape == (math.ceil(43 / 8) - 2, math.ceil(30 / 8) - 2, 512)


def test_search_token_scores_match_teacher_forcing():
    model = build_model(max_length=12)
    results = model.predictor.predict(IMAGES, beam_size=4, n_best=4)
    for image, formulas in zip(IMAGES, results, strict=True):
        features = model([torch.from_numpy(image[None])])[0]
        for formula in formulas:
            length = np.count_nonzero(formula.token_scores)  # Closing tokens have a score of 0.
            assert formula.tokens[length:] == get_closing_tokens(formula.tokens[:length])
            targets = torch.tensor([model.vocabulary.encode(formula.tokens[:length]) or [END]])
            logits = model.decoder(features, torch.ones(features.shape[:3]), targets)
            expected = logits.softmax(2).gather(2, targets[..., None]).flatten().tolist()
            assert formula.token_scores[:length] == pytest.approx(expected[:length], rel=1e-3)


def test_truncated_formula_is_closed_with_warning():
    model = build_model(max_length=9)
    patch_predictions(model, [r'\left('] * 20)
    ((formula,),) = model.predictor.predict(IMAGES[:1], beam_size=2)
    assert formula.tokens == [r'\left('] * 9 + [r'\right.'] * 9
    assert is_well_formed(formula.tokens)
    assert formula.warnings == ['the formula was truncated at max_length=9 tokens']


def test_end_inside_group_stops_decoding_and_closes_group():
    model = build_model()
    patch_predictions(model, [r'\left(', 'x', 'y'])
    ((formula,),) = model.predictor.predict(IMAGES[:1], beam_size=2)
    assert formula.tokens == [r'\left(', 'x', 'y', r'\right.']
    assert formula.warnings == [
        'decoding ended inside a group or command; closing tokens were appended'
    ]


def test_load_state_dict_matches_rows_by_token():
    source = build_model(symbols='a b c')
    target = build_model(symbols='c a', extra_symbols=[r'\new', 'd'])
    initial_rows = target.decoder.embedding.weight[4:].clone()
    with torch.no_grad():
        source.decoder.embedding.weight += 1
    load_state_dict(target, source.state_dict(), strict=True)
    for name in ('decoder.embedding.weight', 'decoder.classifier.weight'):
        assert torch.equal(source.get_parameter(name)[[0, 1, 4, 2]], target.get_parameter(name)[:4])
    assert torch.equal(target.decoder.embedding.weight[4:], initial_rows)
    assert torch.equal(target.tokens, target.vocabulary.to_tensor())
