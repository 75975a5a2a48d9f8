_base_ = [
    '../../_base_/lmdb_loaders.py',
    '../../_base_/schedule_muon.py',
    '../../_base_/default_runtime.py',
]

# The model and PackPageInputs must list the classes in the same order.
class_names = ['table', 'table rotated']

# Any mmdet detector with these classes can replace this one; it takes no `class_names` key.
model = dict(
    _scope_='mmdet',
    type='docmm.TableDetector',
    class_names=class_names,
    data_preprocessor=dict(type='DetDataPreprocessor', mean=[0], std=[80], pad_size_divisor=16),
    backbone=dict(type='docmm.ProjectionNet', square_channels=64),
    neck=None,
    bbox_head=dict(
        type='FCOSHead',
        num_classes=len(class_names),
        in_channels=64,
        feat_channels=64,
        stacked_convs=1,
        strides=[16],
        regress_ranges=[(-1, 1e8)],
        norm_cfg=None,
        centerness_on_reg=True,
        loss_bbox=dict(type='IoULoss'),
        init_cfg=[
            dict(type='Normal', layer='Conv2d', std=0.02),
            dict(type='Normal', std=0.01, bias_prob=0.05, override=dict(name='conv_cls')),
            # Distances are the exponential of this output: initialize them to a table's size.
            dict(type='Normal', std=0.01, bias=4.0, override=dict(name='conv_reg')),
        ],
    ),
    test_cfg=dict(
        nms_pre=5000,
        min_bbox_size=0,
        score_thr=0.5,
        nms=dict(type='nms', iou_threshold=0.05, class_agnostic=True),
        max_per_img=100,
    ),
)

normalize = dict(type='docmm.NormalizeTable', text_height=3.6, long_side=(256, 768))
train_pipeline = [
    dict(type='docmm.LoadImage', to_grayscale=True),
    dict(normalize, jitter=0.2),
    dict(type='docmm.PackPageInputs', class_names=class_names),
]
test_pipeline = [train_pipeline[0], normalize, train_pipeline[2]]

train_dataloader = dict(
    dataset=dict(
        task='table-detection',
        ann_file=['data/synth-pages', *['data/icdar2013-pages/train'] * 4],
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    dataset=dict(
        task='table-detection',
        ann_file='data/icdar2013-pages/val',
        pipeline=test_pipeline,
    ),
)
test_dataloader = dict(
    dataset=dict(val_dataloader['dataset'], ann_file='data/icdar2013-pages/test')
)
val_evaluator = dict(type='docmm.TableDetectionMetric')
test_evaluator = val_evaluator

load_from = 'docmm://lgpma'  # initializes the backbone
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=3, val_interval=1)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
