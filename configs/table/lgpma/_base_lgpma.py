# The published model. `_scope_` resolves unprefixed types, including default ones, in mmdet.
strides = [4, 8, 16, 32]
model = dict(
    _scope_='mmdet',
    type='docmm.LGPMA',
    postprocessor='lgpma',
    data_preprocessor=dict(
        type='DetDataPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        pad_size_divisor=32,
    ),
    backbone=dict(
        type='ResNet',
        depth=50,
        frozen_stages=1,
        norm_eval=True,
        init_cfg=dict(type='Pretrained', checkpoint='torchvision://resnet50'),
    ),
    neck=dict(type='FPN', in_channels=[256, 512, 1024, 2048], out_channels=256, num_outs=5),
    rpn_head=dict(
        type='docmm.SampledRPNHead',
        in_channels=256,
        feat_channels=256,
        anchor_generator=dict(
            type='AnchorGenerator',
            scales=[4, 8, 16],
            ratios=[0.05, 0.1, 0.2, 0.5, 1.0, 2.0],
            strides=[*strides, 64],
        ),
        loss_bbox=dict(type='SmoothL1Loss', beta=1 / 9),
    ),
    roi_head=dict(
        type='docmm.LGPMARoIHead',
        bbox_roi_extractor=dict(
            type='docmm.LookupRoIExtractor', output_size=7, featmap_strides=strides
        ),
        bbox_head=dict(type='Shared2FCBBoxHead', in_channels=256, roi_feat_size=7, num_classes=2),
        mask_roi_extractor=dict(
            type='docmm.LookupRoIExtractor', output_size=14, featmap_strides=strides
        ),
        mask_head=dict(type='docmm.LocalPyramidHead', num_convs=4, pyramid_weight=5.0),
    ),
    global_head=dict(type='docmm.GlobalPyramidHead', in_channels=256, channels=256),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type='docmm.ChunkedIoUAssigner', pos_iou_thr=0.7, neg_iou_thr=0.3, min_pos_iou=0.3
            ),
            sampler=dict(
                type='RandomSampler', num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
        ),
        rpn_proposal=dict(
            nms_pre=2000, max_per_img=2000, nms=dict(type='nms', iou_threshold=0.5), min_bbox_size=0
        ),
        rcnn=dict(
            assigner=dict(
                type='docmm.ChunkedIoUAssigner', pos_iou_thr=0.5, neg_iou_thr=0.5, min_pos_iou=0.5
            ),
            sampler=dict(type='RandomSampler', num=512, pos_fraction=0.25),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=2000, max_per_img=2000, nms=dict(type='nms', iou_threshold=0.5), min_bbox_size=0
        ),
        rcnn=dict(score_thr=0.05, iou_threshold=0.1, max_per_img=1000),
        recovery=dict(
            refine=True,  # move each edge to the zero crossing of a plane fitted to the pyramid
            rescore=True,  # first blend the local pyramids with the global ones
            overlap=0.3,  # the NMS threshold, as intersection over the smaller area
            search_blanks=True,  # add the blank rows and columns of the global mask
            merge_blanks=True,  # merge adjacent blank cells that the global mask connects
            header=True,  # predict the header rows
        ),
    ),
)
