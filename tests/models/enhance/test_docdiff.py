import numpy as np
import pytest
import torch
from support import ROOT
from torch.nn import functional as F

from docmm.engine.config import load_config
from docmm.models.enhance.docdiff import apply_high_pass, apply_low_pass
from docmm.processing.enhance.predictor import ALPHAS_CUMPROD, apply_tiled, sample_residual
from docmm.registry import MODELS
from docmm.structures.data_sample import PairDataSample


def build_model(name):
    torch.manual_seed(0)
    return MODELS.build(load_config(ROOT / f'configs/enhance/docdiff/docdiff_{name}.py').model)


def test_paper_config_matches_published_parameter_counts():
    model = build_model('paper_deblur')
    millions = [
        sum(parameter.numel() for parameter in module.parameters()) / 1e6
        for module in (model, model.denoiser)
    ]
    assert millions == pytest.approx([8.20, 4.17], abs=0.015)


def test_frequency_filters_match_reference_convolutions():
    x = torch.rand(1, 1, 9, 9)
    laplacian = torch.full((1, 1, 3, 3), -1.0)
    laplacian[..., 1, 1] = 8
    torch.testing.assert_close(apply_high_pass(x), F.conv2d(x, laplacian, padding=1))
    torch.testing.assert_close(apply_low_pass(x), F.avg_pool2d(x, 3, 1, 1))


def test_residual_loss_backpropagates_to_both_networks():
    model = build_model('tiny_clean')
    image = torch.randint(256, (3, 32, 32), dtype=torch.uint8)
    losses = model([image], [PairDataSample(mode='seal', gt_img=image // 2)], 'loss')
    losses['loss_residual'].backward()
    assert all(
        network.stem.weight.grad.abs().sum() > 0 for network in (model.coarse, model.denoiser)
    )


@pytest.mark.parametrize('steps', [1, 2, 5, 100])
def test_sampling_follows_forward_process(steps):
    """With an exact denoiser, each input is the residual plus the same scaled noise."""
    model = build_model('tiny_clean')
    calls = []
    residual = torch.rand(1, 3, 70, 130) - 0.5

    def predict_exact_residual(noisy, coarse, timesteps):
        alpha = ALPHAS_CUMPROD[int(timesteps)]
        calls.append((int(timesteps), (noisy - alpha**0.5 * residual) / (1 - alpha) ** 0.5))
        return residual

    model.predict_residual = predict_exact_residual
    result = sample_residual(model, np.zeros(residual.shape, np.float32), steps)
    np.testing.assert_allclose(result, residual, atol=1e-5)
    assert [timestep for timestep, _ in calls] == np.linspace(99, 0, steps).round().tolist()
    assert all(torch.allclose(noise, calls[0][1], atol=1e-2) for _, noise in calls)


def test_apply_tiled_covers_image_with_bounded_tiles():
    rng = np.random.default_rng(0)
    tile_sides = []

    def invert_tile(tile):
        tile_sides.extend(tile.shape)
        return 255 - tile

    for shape in [(1, 1), (256, 257), (129, 2000), *rng.integers(1, 1100, (25, 2))]:
        tile_sides.clear()
        image = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
        tile_size = int(rng.choice([1, 256, 300, 512]))
        result = apply_tiled(invert_tile, image, tile_size)
        assert np.array_equal(result, 255 - image)
        assert max(tile_sides) <= max(tile_size, 384) + 64


def test_apply_tiled_blends_overlaps_smoothly():
    intensities = iter(range(0, 256, 15))
    result = apply_tiled(
        lambda tile: np.full_like(tile, next(intensities)), np.zeros((900, 900, 1), np.uint8), 512
    )
    assert np.ptp(result) >= 45
    assert all(np.abs(np.diff(result.astype(int), axis=axis)).max() <= 1 for axis in (0, 1))
