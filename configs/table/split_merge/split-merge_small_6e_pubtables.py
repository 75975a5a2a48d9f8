_base_ = [
    '../_base_/tables_normalized.py',
    '../../_base_/schedule_muon.py',
    '../../_base_/default_runtime.py',
]

model = dict(
    type='docmm.SplitMerge',
    postprocessor='split-merge',
    data_preprocessor=dict(
        type='mmdet.DetDataPreprocessor', mean=[0], std=[80], pad_size_divisor=16
    ),
    backbone=dict(type='docmm.ProjectionNet'),
    in_channels=48,
    stride=(8, 4),
    merge=True,  # predict merged cells
)

load_from = 'docmm://lgpma'  # initializes the backbone
train_dataloader = dict(
    dataset=dict(
        ann_file=['data/pubtables-1m/train', 'data/synth-tables-b', 'data/icdar2013/train']
    )
)
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=6, val_interval=1)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
