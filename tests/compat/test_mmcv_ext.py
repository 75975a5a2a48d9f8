import sys
from pathlib import Path

import mmcv
import pytest
import torch
import torchvision
from mmcv.ops import box_iou_rotated, nms, roi_align

from docmm.compat import mmcv_ext

IS_COMPILED = any(Path(mmcv.__file__).parent.glob('_ext*'))
requires_compiled_mmcv = pytest.mark.skipif(not IS_COMPILED, reason='mmcv is not compiled')


def run_with_substitute(operator_name, function):
    """Call `function` with docmm's operator instead of mmcv's compiled one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys.modules[f'mmcv.ops.{operator_name}'], 'ext_module', mmcv_ext)
        return function()


def make_random_boxes(box_count):
    torch.manual_seed(0)
    top_left = torch.rand(box_count, 2) * 40 - 4
    return torch.cat([top_left, top_left + torch.rand(box_count, 2) * 20], 1)


def test_nms_suppresses_overlapping_box():
    boxes = torch.tensor([[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30.0]])
    _, kept_indices = nms(boxes, torch.tensor([0.5, 0.9, 0.7]), 0.5)
    assert kept_indices.tolist() == [1, 2]


def test_roi_align_matches_torchvision_output_and_gradient():
    features = torch.randn(2, 3, 12, 16, requires_grad=True)
    rois = torch.tensor([[0, 2, 3, 20, 17], [1, 0, 0, 9, 22.0]])
    actual = roi_align(features, rois, (3, 4), 0.5, 2, 'avg', True)
    expected = torchvision.ops.roi_align(features, rois, (3, 4), 0.5, 2, True)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual.square().sum(), features),
        torch.autograd.grad(expected.square().sum(), features),
    )


@pytest.mark.skipif(IS_COMPILED, reason='mmcv is compiled')
def test_missing_operator_error_names_operator_and_remedy():
    with pytest.raises(NotImplementedError, match=r'box_iou_rotated requires compiled.*Install'):
        box_iou_rotated(torch.ones(1, 5), torch.ones(1, 5))


@requires_compiled_mmcv
@pytest.mark.parametrize('offset', [0, 1])
@pytest.mark.parametrize('box_count', [0, 300])
def test_nms_matches_compiled_operator(offset, box_count):
    boxes = make_random_boxes(box_count).round()  # Some IoUs then equal the threshold.
    scores = torch.rand(box_count)

    def apply_nms():
        return nms(boxes, scores, 0.5, offset)

    torch.testing.assert_close(run_with_substitute('nms', apply_nms), apply_nms())


@requires_compiled_mmcv
@pytest.mark.parametrize('aligned', [True, False])
@pytest.mark.parametrize('sampling_ratio', [0, 2])
def test_roi_align_matches_compiled_operator(aligned, sampling_ratio):
    rois = torch.cat([torch.arange(40.0)[:, None] % 2, make_random_boxes(40)], 1)
    features = torch.randn(2, 3, 16, 20, requires_grad=True)

    def compute_output_and_gradient():
        output = roi_align(features, rois, (3, 5), 0.5, sampling_ratio, 'avg', aligned)
        return output, torch.autograd.grad(output.square().sum(), features)

    actual = run_with_substitute('roi_align', compute_output_and_gradient)
    torch.testing.assert_close(actual, compute_output_and_gradient(), atol=1e-4, rtol=1e-4)
