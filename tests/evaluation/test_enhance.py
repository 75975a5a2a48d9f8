"""The image quality and binarization metrics."""

import cv2
import numpy as np
import pytest

from docmm.evaluation.functional.enhance import (
    compute_character_error_rate,
    compute_edge_error,
    compute_psnr,
    compute_ssim,
    score_image,
)

STRIPES = np.repeat(np.uint8([0, 200] * 4), 8)[None, :, None] * np.ones((20, 1, 3), np.uint8)


@pytest.mark.parametrize('seed', range(4))
def test_binarization_scores_match_doxapy(seed):
    doxapy = pytest.importorskip('doxapy')
    rng = np.random.default_rng(seed)
    smooth = cv2.GaussianBlur(rng.standard_normal((83, 120)), (0, 0), 4)
    target = (smooth < 0.05) * np.uint8(255)
    prediction = (smooth + rng.normal(0, 0.01, smooth.shape) < 0.05) * np.uint8(255)
    # doxapy tests only 7x7 pixels of each 8x8 block, which is equivalent after 2x upsampling.
    target = target.repeat(2, 0).repeat(2, 1)
    prediction = np.roll(prediction.repeat(2, 0).repeat(2, 1), 1, 0)
    actual = score_image(prediction, target)
    expected = doxapy.calculate_performance(target, prediction)
    assert [100 * actual['f'], actual['psnr'], actual['drd']] == pytest.approx(
        [expected['fm'], expected['psnr'], expected['drdm']], rel=1e-3
    )


def test_pseudo_f_measure_does_not_penalize_thinner_strokes():
    target, prediction = np.full((2, 40, 40), 255, np.uint8)
    target[10:17] = 0
    prediction[12:15] = 0
    scores = score_image(prediction, target)
    assert (scores['f'], scores['pseudo_f']) == pytest.approx((0.6, 1))


def test_blank_binarization_of_blank_target_has_best_scores():
    blank = np.full((4, 4), 255, np.uint8)
    assert score_image(blank, blank) == {'f': 1, 'pseudo_f': 1, 'psnr': 60, 'drd': 0}


def test_identical_rgb_images_have_best_scores_under_documented_names():
    assert score_image(STRIPES, STRIPES) == {'psnr': 60, 'ssim': 1, 'edge_error': 0}


def test_psnr_of_constant_offset_matches_formula():
    assert compute_psnr(STRIPES + 10, STRIPES) == pytest.approx(20 * np.log10(25.5))


def test_ssim_decreases_with_blur():
    assert compute_ssim(STRIPES, STRIPES) == 1
    assert compute_ssim(cv2.blur(STRIPES, (5, 5)), STRIPES) < 0.8


def test_edge_error_ignores_offset_and_measures_contrast():
    assert compute_edge_error(STRIPES + 10, STRIPES) == 0
    assert compute_edge_error(STRIPES // 2, STRIPES) == 0.5


def test_character_error_rate_collapses_whitespace():
    assert compute_character_error_rate(' the\n\ncot ', 'the cat') == pytest.approx(1 / 7)
