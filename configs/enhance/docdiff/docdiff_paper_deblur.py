_base_ = '../_base_/pairs.py'

model = dict(
    type='docmm.DocDiff',
    coarse=dict(type='docmm.DocDiffUNet'),
    denoiser=dict(type='docmm.DocDiffUNet'),
    modes=['deblur'],
    loss_pixel=dict(type='mmdet.MSELoss', loss_weight=0.5),
    loss_residual=dict(type='mmdet.MSELoss'),
    frequency_weights=(1, 2),
)

train_dataloader = dict(
    batch_size=32,
    num_workers=8,
    dataset=dict(
        ann_file='data/bmvc-deblur/train',
        pipeline=[
            dict(type='docmm.LoadPair', cache_mb=0),
            dict(type='docmm.RandomPairCrop', size=128, warp=1, degrees=10, flip=0.2),
            dict(type='docmm.PackPairInputs'),
        ],
    ),
)
val_dataloader = dict(dataset=dict(ann_file='data/bmvc-deblur/val'))
test_dataloader = dict(dataset=dict(ann_file='data/bmvc-deblur/test'))
train_cfg = dict(type='IterBasedTrainLoop', max_iters=1_000_000, val_interval=10_000)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='AdamW', lr=1e-4, weight_decay=1e-4))
auto_scale_lr = dict(base_batch_size=32)
