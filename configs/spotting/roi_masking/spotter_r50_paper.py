# The published model and schedule. `_scope_` resolves unprefixed types in mmdet's registries.
_base_ = '../_base_/words.py'

roi_extractor = dict(type='docmm.LookupRoIExtractor', featmap_strides=[8])
model = dict(
    _scope_='mmdet',
    type='docmm.Spotter',
    mean=[123.675, 116.28, 103.53],
    std=[58.395, 57.12, 57.375],
    backbone=dict(
        type='ResNet',
        depth=50,
        strides=(1, 2, 1, 1),
        dilations=(1, 1, 2, 4),
        out_indices=(0, 3),
        frozen_stages=1,
        norm_eval=True,
        init_cfg=dict(type='Pretrained', checkpoint='torchvision://resnet50'),
    ),
    neck=dict(type='docmm.StrideFusion', in_channels=(256, 2048), channels=128),
    rpn_head=dict(
        type='docmm.SampledRPNHead',
        in_channels=2048,
        feat_channels=512,
        anchor_generator=dict(
            type='AnchorGenerator', scales=[8, 16, 32, 64], ratios=[0.5, 1.0, 2.0], strides=[8]
        ),
        loss_bbox=dict(type='SmoothL1Loss', beta=1 / 9),
    ),
    roi_head=dict(
        type='docmm.WordRoIHead',
        bbox_roi_extractor=dict(roi_extractor, output_size=7),
        bbox_head=dict(
            type='Shared2FCBBoxHead',
            in_channels=2048,
            roi_feat_size=7,
            with_avg_pool=True,
            num_classes=1,
        ),
        mask_roi_extractor=dict(roi_extractor, output_size=14),
        mask_head=dict(type='FCNMaskHead', in_channels=2048, num_classes=1),
    ),
    text_head=dict(
        type='docmm.MaskedTextHead',
        dictionary='{{ fileDirname }}/../_base_/latin.txt',
        encoder=dict(type='docmm.ConvEncoder', in_channels=128, layers=[]),
        decoder=dict(
            type='docmm.AttentionLSTM',
            hidden_size=256,
            output_size=256,
            attention_dim=256,
            dropout=0.1,
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type='MaxIoUAssigner',
                pos_iou_thr=0.7,
                neg_iou_thr=0.3,
                min_pos_iou=0.05,
                ignore_iof_thr=0.5,
            ),
            sampler=dict(
                type='RandomSampler', num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
        ),
        rpn_proposal=dict(
            nms_pre=6000, max_per_img=300, nms=dict(type='nms', iou_threshold=0.7), min_bbox_size=0
        ),
        rcnn=dict(
            assigner=dict(
                type='MaxIoUAssigner',
                pos_iou_thr=0.5,
                neg_iou_thr=0.5,
                match_low_quality=False,
                ignore_iof_thr=0.5,
            ),
            sampler=dict(type='RandomSampler', num=256, pos_fraction=0.25),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        short_side=900,  # The paper uses 600 for Total-Text.
        rpn=dict(score_thr=0, nms_pre=6000, nms=dict(iou_threshold=0.7), max_per_img=300),
        rcnn=dict(score_thr=0.5, iou_threshold=0.5),
        text_score_thr=0.7,  # Applies to the mean probability of a word's characters.
    ),
)

train_pipeline = [
    dict(type='docmm.LoadImage'),
    dict(type='docmm.RandomWordCrop', size=(640, 896), short_sides=(480, 800)),
    dict(type='docmm.PackWordInputs', heights=(6, 1000)),
]
test_pipeline = [dict(type='docmm.LoadImage'), dict(type='docmm.PackWordInputs')]
train_dataloader = dict(
    batch_size=1,
    num_workers=2,
    dataset=dict(
        ann_file=['data/synthtext', 'data/icdar2015/train', 'data/totaltext/train'],
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(dataset=dict(ann_file='data/icdar2015/val', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(ann_file='data/icdar2015/test', pipeline=test_pipeline))

train_cfg = dict(type='IterBasedTrainLoop', max_iters=8_000_000, val_interval=50_000)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='SGD', lr=1e-3, momentum=0.9))
param_scheduler = dict(type='StepLR', step_size=2_000_000, gamma=1 / 3, by_epoch=False)
auto_scale_lr = dict(base_batch_size=1)
