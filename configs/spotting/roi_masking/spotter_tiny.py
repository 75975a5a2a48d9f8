_base_ = ['../_base_/words.py', '../_base_/tiny_recognizer.py', '../../_base_/schedule_muon.py']

roi_extractor = dict(type='docmm.LookupRoIExtractor', featmap_strides=[8], sampling_ratio=1)
model = dict(
    _base_.recognizer,
    _scope_='mmdet',
    type='docmm.Spotter',
    mean=[200],
    std=[70],
    box_jitter=1.0,
    # One anchor per feature cell. Any anchor inside a word can propose that word.
    rpn_head=dict(
        type='docmm.SampledRPNHead',
        in_channels=96,
        feat_channels=64,
        iou_aware=True,
        anchor_generator=dict(
            type='AnchorGenerator', scales=[3], ratios=[0.5], strides=[8], center_offset=0.5
        ),
        bbox_coder=dict(type='docmm.SideDistanceCoder'),
        loss_bbox=dict(type='L1Loss', loss_weight=2.0),
    ),
    roi_head=dict(
        type='docmm.WordRoIHead',
        bbox_roi_extractor=dict(roi_extractor, output_size=(3, 7)),
        bbox_head=dict(
            type='Shared2FCBBoxHead',
            in_channels=96,
            roi_feat_size=(3, 7),
            fc_out_channels=128,
            num_classes=1,
            loss_cls=dict(type='CrossEntropyLoss', loss_weight=0.5),
            loss_bbox=dict(type='L1Loss', loss_weight=0.3),
        ),
        mask_roi_extractor=dict(roi_extractor, output_size=9),
        mask_head=dict(
            type='FCNMaskHead', in_channels=96, conv_out_channels=32, num_convs=3, num_classes=1
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(type='docmm.OutlineAssigner'),
            sampler=dict(
                type='RandomSampler', num=448, pos_fraction=0.5, add_gt_as_proposals=False
            ),
        ),
        rpn_proposal=dict(
            nms_pre=400,
            max_per_img=150,
            nms=dict(type='nms', iou_threshold=0.75),
            min_bbox_size=0,
            score_thr=0.1,
        ),
        rcnn=dict(
            assigner=dict(
                type='MaxIoUAssigner',
                pos_iou_thr=0.65,
                neg_iou_thr=0.65,
                match_low_quality=False,
                ignore_iof_thr=0.5,
            ),
            sampler=dict(type='RandomSampler', num=64, pos_fraction=0.6),
            pos_weight=-1,
            max_masks=10,
        ),
    ),
    test_cfg=dict(
        text_height=12,  # The target of rescaling, in pixels. Coarser scales detect larger text.
        rpn=dict(score_thr=0.3, nms_pre=100_000, nms=dict(iou_threshold=0.7), max_per_img=20_000),
        rcnn=dict(score_thr=0.5, iou_threshold=0.6),
        text_score_thr=0.7,  # Applies to the mean probability of a word's characters.
    ),
)

train_pipeline = [
    dict(type='docmm.LoadImage', to_grayscale=True),
    dict(type='docmm.RandomWordCrop', size=(224, 352)),
    dict(type='docmm.PackWordInputs', heights=(9, 38)),
]
test_pipeline = [dict(type='docmm.LoadImage', to_grayscale=True), dict(type='docmm.PackWordInputs')]
train_dataloader = dict(
    batch_size=6,
    dataset=dict(
        ann_file=['data/word-pages', 'data/scenes', 'data/pubtables-1m-words/train']
        + ['data/sroie-words/train', 'data/totaltext/train'] * 2,
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(dataset=dict(ann_file='data/pubtables-1m-words/val', pipeline=test_pipeline))
test_dataloader = dict(
    dataset=dict(ann_file='data/pubtables-1m-words/test', pipeline=test_pipeline)
)

train_cfg = dict(type='IterBasedTrainLoop', max_iters=3800, val_interval=3800)
optim_wrapper = dict(optimizer=dict(lr=4e-3), clip_grad=dict(max_norm=3))
auto_scale_lr = dict(base_batch_size=12)
