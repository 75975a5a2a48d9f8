_base_ = [
    '_base_lgpma.py',
    '../_base_/tables_normalized.py',
    '../../_base_/schedule_muon.py',
    '../../_base_/default_runtime.py',
]

stride = (8, 4)
model = dict(
    data_preprocessor=dict(mean=[0], std=[80], pad_size_divisor=16),
    backbone=dict(_delete_=True, type='docmm.ProjectionNet'),
    neck=None,
    # One anchor per position of a single feature map: positions on a cell's text propose the cell.
    rpn_head=dict(
        in_channels=48,
        feat_channels=48,
        iou_aware=True,
        anchor_generator=dict(
            scales=[1], ratios=[0.5], strides=[stride], base_sizes=[12], centers=[(4, 2)]
        ),
        bbox_coder=dict(type='docmm.SideDistanceCoder'),
        loss_bbox=dict(_delete_=True, type='L1Loss', loss_weight=2.0),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(output_size=(3, 6), featmap_strides=[stride], sampling_ratio=1),
        bbox_head=dict(
            in_channels=48,
            roi_feat_size=(3, 6),
            fc_out_channels=96,
            reg_class_agnostic=True,
            loss_bbox=dict(type='L1Loss', loss_weight=0.5),
        ),
        mask_roi_extractor=dict(output_size=(5, 10), featmap_strides=[stride], sampling_ratio=1),
        mask_head=dict(in_channels=48, conv_out_channels=32, num_convs=2, pyramid_weight=3.0),
    ),
    global_head=dict(
        in_channels=48, channels=24, upsample=(2, 2), bce_weight=3.0, pyramid_weight=3.0
    ),
    train_cfg=dict(
        rpn=dict(assigner=dict(_delete_=True, type='docmm.TextAssigner'), sampler=dict(num=768)),
        rpn_proposal=dict(
            nms_pre=1200, max_per_img=200, nms=dict(iou_threshold=0.7), score_thr=0.05
        ),
        rcnn=dict(
            assigner=dict(pos_iou_thr=0.6, neg_iou_thr=0.6, match_low_quality=False),
            sampler=dict(num=128, pos_fraction=0.75),
            max_masks=24,
        ),
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=200000, max_per_img=20000, nms=dict(iou_threshold=0.7), score_thr=0.2),
        rcnn=dict(score_thr=0.5, max_per_img=10000),
    ),
)

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=9, val_interval=1)
