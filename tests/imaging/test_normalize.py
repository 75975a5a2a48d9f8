import cv2
import numpy as np
import pytest
from support import TEXTS, draw_grid

from docmm.imaging import affine
from docmm.imaging.normalize import (
    _measure_components,
    estimate_image_skew,
    estimate_text_height,
    normalize_image,
)
from docmm.processing.table.text_lines import find_lines
from docmm.structures import Cell, Table

IMAGE = np.array(draw_grid()[0])


@pytest.mark.parametrize('degrees', [-5, -1, 0, 0.5, 3])
def test_skew_is_measured(degrees):
    assert estimate_image_skew(affine.rotate_image(IMAGE, degrees, (255,) * 3)[0]) == pytest.approx(
        -degrees, abs=0.1
    )


def test_polarity_and_tint_are_removed():
    expected, _ = normalize_image(IMAGE, 6)
    for image in (255 - IMAGE, (IMAGE * (0.8, 0.7, 0.5) + 30).astype(np.uint8)):
        assert np.abs(normalize_image(image, 6)[0] - expected.astype(int)).mean() < 1


@pytest.mark.parametrize('scale', [0.6, 1, 3])
def test_text_height_is_normalized(scale):
    assert estimate_text_height(
        normalize_image(affine.resize_image(IMAGE, scale, scale)[0], 12)[0]
    ) == pytest.approx(12, rel=0.15)


def test_matrix_maps_boxes_to_normalized_pixels():
    marked = IMAGE.copy()
    marked[60:80, 380:400] = 0
    rotated, rotation_matrix = affine.rotate_image(marked, 4, (255,) * 3)
    foreground, normalization_matrix = normalize_image(rotated, 10)
    x1, y1, x2, y2 = (
        affine.map_boxes(
            np.array([383, 63, 397, 77]),
            affine.compose_matrices(rotation_matrix, normalization_matrix),
        )[0]
        .round()
        .astype(int)
    )
    assert foreground[y1:y2, x1:x2].min() > 200


@pytest.mark.parametrize('shape', [(1, 1), (3, 900), (900, 3), (200, 300)])
def test_blank_images_of_any_shape_stay_blank(shape):
    assert not normalize_image(np.full(shape, 200, np.uint8), 6)[0].any()


@pytest.mark.parametrize('dark_header', [False, True])
def test_find_lines_excludes_ruling_lines(dark_header):
    image = IMAGE.copy()
    if dark_header:
        image[12:48, 12:-12] = 255 - image[12:48, 12:-12]
    cells = [
        Cell(r, c, bbox=(12 + 144 * c, 12 + 36 * r, 156 + 144 * c, 48 + 36 * r))
        for r, c in np.ndindex(5, 4)
    ]
    lines = find_lines(image, Table(cells, (12, 12, 588, 192)))
    assert len(lines) == sum(map(len, TEXTS))
    for line, cell in zip(lines, cells, strict=True):
        assert ((np.subtract(line.bbox, cell.bbox) * (1, 1, -1, -1)) > 3).all()
        assert np.median(line.image) > 200 > 60 > line.image.min()


@pytest.mark.parametrize('noise_std', [2, 5])
def test_foreground_excludes_scan_noise_and_keeps_faint_text(noise_std):
    page = np.random.default_rng(0).normal(235, noise_std, (1100, 850)) - np.linspace(0, 25, 850)
    assert not normalize_image(page.clip(0, 255).astype(np.uint8), 6)[0].any()
    page[: len(IMAGE), : IMAGE.shape[1]] -= (255 - IMAGE[..., 0]) / 5
    assert normalize_image(page.clip(0, 255).astype(np.uint8), 6)[0].max() > 200


@pytest.mark.parametrize('density', [0, 0.02, 0.3, 0.6, 1])
def test_component_sizes_match_opencv(density):
    rng = np.random.default_rng(0)
    for _ in range(20):
        mask = np.uint8(255) * (rng.random(rng.integers(1, 40, 2)) < density)
        mask[rng.random(len(mask)) < 0.2] = 0
        expected = cv2.connectedComponentsWithStats(mask)[2][1:, 2:].tolist()
        assert sorted(np.stack(_measure_components(mask), 1).tolist()) == sorted(expected)
