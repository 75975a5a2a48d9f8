"""docmm's optimized components, compared with the upstream components that they replace."""

import numpy as np
import pytest
import torch
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData
from support import get_layout, make_random_table

from docmm.models.registration import (
    ChunkedIoUAssigner,
    LocalPyramidHead,
    LookupRoIExtractor,
    SampledRPNHead,
    SideDistanceCoder,
    TextAssigner,
)
from docmm.processing.table.bands import compute_label_bands, shrink_bands
from docmm.processing.table.split_merge.postprocess import decode_bands, decode_table
from docmm.registry import MODELS, TASK_UTILS


@pytest.fixture(autouse=True)
def seeded_mmdet_scope():
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope('mmdet'):
        yield


def make_random_boxes(count, image_size):
    top_left = torch.rand(count, 2) * image_size / 2
    return torch.cat([top_left, top_left + 2 + torch.rand(count, 2) * (image_size / 2 - 2)], 1)


def make_random_features(image_size):
    sizes = [image_size // stride for stride in (4, 8)]
    return [torch.randn(2, 4, size, size, requires_grad=True) for size in sizes]


def test_lookup_roi_extractor_matches_roi_align_outputs_and_gradients():
    features = make_random_features(256)
    rois = torch.cat([torch.randint(2, (40, 1)), make_random_boxes(40, 256)], 1)
    reference = MODELS.build(
        {
            'type': 'SingleRoIExtractor',
            'roi_layer': {'type': 'RoIAlign', 'output_size': (3, 5), 'sampling_ratio': 2},
            'out_channels': 4,
            'featmap_strides': [4, 8],
        }
    )
    extractor = LookupRoIExtractor((3, 5), [4, 8])
    actual, expected = (
        (output, *torch.autograd.grad(output.square().sum(), features))
        for output in (extractor(features, rois), reference(features, rois))
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    assert extractor(features, rois[:0]).shape == (0, 4, 3, 5)


@pytest.mark.parametrize('gt_count', [0, 1, 200])
def test_chunked_assigner_matches_max_iou_assigner(gt_count):
    priors = InstanceData(priors=make_random_boxes(5000, 200))
    gt_instances = InstanceData(
        bboxes=make_random_boxes(gt_count, 200), labels=torch.randint(2, (gt_count,))
    )
    options = {'pos_iou_thr': 0.7, 'neg_iou_thr': 0.3, 'min_pos_iou': 0.3}
    reference = TASK_UTILS.build({'type': 'MaxIoUAssigner', 'gt_max_assign_all': False, **options})
    expected = reference.assign(priors, gt_instances)
    actual = ChunkedIoUAssigner(**options).assign(priors, gt_instances)
    assert torch.equal(actual.gt_inds, expected.gt_inds)
    assert torch.equal(actual.labels, expected.labels)


def test_text_assigner_assigns_anchor_on_text_of_every_cell():
    anchor_generator = TASK_UTILS.build(
        {'type': 'AnchorGenerator', 'strides': [(8, 4)], 'ratios': [1], 'scales': [1]}
    )
    (priors,) = anchor_generator.grid_priors([(10, 10)], device='cpu')
    cells = InstanceData(
        text_bboxes=torch.tensor([[6, 3, 34, 9], [57, 21, 59, 22.0]]),
        labels=torch.tensor([0, 1]),
        is_rare=torch.tensor([False, False]),
    )
    gt_indices = TextAssigner().assign(InstanceData(priors=priors), cells).gt_inds.view(10, 10)
    assert (gt_indices[1:3, 1:5] != 0).all()
    assert (gt_indices[1:3, 1:5] == 1).any()
    assert gt_indices[5, 7] == 2
    assert (gt_indices != 0).sum() == 9


def test_side_distance_coder_round_trips_boxes():
    coder = SideDistanceCoder()
    anchors = make_random_boxes(50, 30)
    boxes = make_random_boxes(50, 900)
    decoded = coder.decode(anchors, coder.encode(anchors, boxes))
    torch.testing.assert_close(decoded, boxes, atol=1e-2, rtol=0)


def test_sampled_rpn_matches_dense_rpn_loss_proposals_and_gradients():
    from mmdet.structures import DetDataSample

    train_cfg = {
        'assigner': {'type': 'MaxIoUAssigner', 'pos_iou_thr': 0.5, 'neg_iou_thr': 0.3},
        'sampler': {
            'type': 'RandomSampler',
            'num': 32,
            'pos_fraction': 0.5,
            'add_gt_as_proposals': False,
        },
        'allowed_border': -1,
        'pos_weight': -1,
    }
    anchor_cfg = {'type': 'AnchorGenerator', 'strides': [4, 8], 'ratios': [0.5, 1], 'scales': [4]}
    options = ConfigDict(
        in_channels=4, feat_channels=6, anchor_generator=anchor_cfg, train_cfg=train_cfg
    )
    sampled_head = SampledRPNHead(**options)
    dense_head = MODELS.build({'type': 'RPNHead', **options})
    dense_head.load_state_dict(sampled_head.state_dict())
    features = make_random_features(64)
    samples = [
        DetDataSample(
            metainfo={'img_shape': (64, 64), 'pad_shape': (64, 64)},
            gt_instances=InstanceData(
                bboxes=make_random_boxes(3, 64), labels=torch.zeros(3, dtype=torch.long)
            ),
        )
        for _ in range(2)
    ]
    proposal_cfg = ConfigDict(nms_pre=50, max_per_img=20, nms={'type': 'nms', 'iou_threshold': 0.5})

    def run_head(head):
        torch.manual_seed(1)
        losses, proposals = head.loss_and_predict(features, samples, proposal_cfg)
        total_loss = sum(sum(loss) if isinstance(loss, list) else loss for loss in losses.values())
        gradients = torch.autograd.grad(total_loss, [*features, *head.parameters()])
        return total_loss, proposals[1].bboxes, *gradients

    torch.testing.assert_close(run_head(sampled_head), run_head(dense_head))


def test_local_pyramid_head_matches_mmdet_mask_head():
    head = LocalPyramidHead(in_channels=4, conv_out_channels=6)
    features = torch.randn(3, 4, 5, 7)
    torch.testing.assert_close(head(features), super(LocalPyramidHead, head).forward(features))


@pytest.mark.parametrize('seed', range(20))
def test_split_merge_decodes_ground_truth_logits_to_ground_truth_table(seed):
    rng = np.random.default_rng(seed)
    table = make_random_table(rng, *rng.integers(1, 9, 2))
    pixel_centers = np.arange(1200) + 0.5
    band_masks = [
        np.searchsorted(shrink_bands(bands, 0, 1).ravel(), pixel_centers) % 2
        for bands in compute_label_bands(table)
    ]
    rows, columns = (decode_bands(10.0 * mask - 5)[0] for mask in band_masks)
    merge_right_logits = np.where(np.diff(table.to_grid(), axis=1) == 0, 5, -5.0)
    merge_down_logits = np.where(np.diff(table.to_grid(), axis=0) == 0, 5, -5.0)
    header_logits = np.where(np.arange(len(rows)) == 0, 5, -5)
    result = decode_table(rows, columns, merge_right_logits, merge_down_logits, header_logits, 1.0)
    assert get_layout(result) == get_layout(table)
    assert result.header_row_count == 1
