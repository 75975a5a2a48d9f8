import copy

import pytest
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope
from support import LGPMA_PAPER, LGPMA_TINY
from torch import nn

from docmm.models.layers.winograd import WinogradConv2d, convert_to_winograd
from docmm.registry import MODELS


def test_conversion_preserves_parameters_and_random_state():
    model = nn.Sequential(
        nn.Sequential(nn.Conv2d(128, 128, 3, padding=1, bias=False)),
        nn.Conv2d(128, 128, 3, stride=2, padding=1),
    ).eval()
    original_layer = model[0][0]
    parameter_ids = [(name, id(value)) for name, value in model.named_parameters()]
    random_state = torch.get_rng_state()
    assert convert_to_winograd(model) is model
    assert [type(model[0][0]), type(model[1])] == [WinogradConv2d, nn.Conv2d]
    assert type(original_layer) is nn.Conv2d
    assert not model[0][0].training
    assert [(name, id(value)) for name, value in model.named_parameters()] == parameter_ids
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    ('shape', 'kernel_size'),
    [((2, 45, 190), (3, 3)), ((120, 14, 14), (3, 3)), ((1, 50, 61), (1, 7))],
)
def test_output_and_gradients_match_direct_convolution(shape, kernel_size):
    batch_size, height, width = shape
    direct = nn.Conv2d(128, 136, kernel_size, padding=tuple(size // 2 for size in kernel_size))
    winograd = convert_to_winograd(copy.deepcopy(direct))
    assert isinstance(winograd, WinogradConv2d)
    inputs = torch.randn(batch_size, 128, height, width, requires_grad=True)
    grad_output = torch.randn(batch_size, 136, height, width)

    def run_layer(layer):
        output = layer(inputs)
        return output, *torch.autograd.grad(output, [inputs, *layer.parameters()], grad_output)

    for actual, expected in zip(run_layer(winograd), run_layer(direct), strict=True):
        assert (actual - expected).norm() < 2e-4 * expected.norm()


@pytest.mark.parametrize('options', [{}, {'use_winograd': True}])
def test_lgpma_uses_winograd_only_if_configured(options):
    config = Config.fromfile(LGPMA_TINY).model
    config.global_head.channels = 128
    config.update(options)
    with DefaultScope.overwrite_default_scope('docmm'):
        model = MODELS.build(config)
    assert isinstance(model.global_head.conv2, WinogradConv2d) == bool(options)


def test_published_lgpma_config_enables_winograd():
    assert Config.fromfile(LGPMA_PAPER).model.use_winograd
