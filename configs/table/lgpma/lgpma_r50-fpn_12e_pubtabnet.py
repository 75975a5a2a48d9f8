_base_ = ['../../_base_/lmdb_loaders.py', '_base_lgpma.py', '../../_base_/default_runtime.py']

model = dict(use_winograd=True)  # accelerates the wide convolutions on a CPU in fp32

train_pipeline = [
    dict(type='docmm.LoadImage'),
    dict(type='docmm.LoadTable'),
    dict(type='docmm.ResizeTable', min_bounds=(360, 480), bounds=(960, 1080)),
    dict(type='docmm.PackTableInputs'),
]
test_pipeline = [
    dict(type='docmm.LoadImage'),
    dict(type='docmm.ResizeTable', factor=1.5, bounds=(1600, 2400)),
    dict(type='docmm.PackTableInputs'),
]
tta_model = dict(type='docmm.TableTTAModel')
tta_pipeline = [
    test_pipeline[0],
    dict(
        type='TestTimeAug',
        transforms=[
            [dict(test_pipeline[1], factor=factor) for factor in (1.5, 1.25, 1.75)],
            [test_pipeline[2]],
        ],
    ),
]

train_dataloader = dict(
    batch_size=3,
    num_workers=2,
    dataset=dict(
        task='table',
        ann_file='data/pubtabnet/train',
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    num_workers=2,
    dataset=dict(
        task='table',
        ann_file='data/pubtabnet/val',
        pipeline=test_pipeline,
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='docmm.TableMetric')
test_evaluator = val_evaluator

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=12, val_interval=1)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='SGD', lr=0.01, momentum=0.9, weight_decay=1e-4),
    clip_grad=dict(max_norm=35),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=1 / 3, by_epoch=False, end=1000),
    dict(type='MultiStepLR', milestones=[6, 10], gamma=0.1),
]
auto_scale_lr = dict(base_batch_size=24)  # 3 images on each of 8 GPUs
