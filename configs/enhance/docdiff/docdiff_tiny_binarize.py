_base_ = '_base_docdiff_tiny.py'

model = dict(
    modes=['binarize'],
    denoiser=dict(patch=4),
    loss_pixel=dict(_delete_=True, type='docmm.BCEDiceLoss'),
    loss_residual=dict(_delete_=True, type='mmdet.MSELoss'),
    frequency_weights=(1, 0.01),
)

load_from = 'docmm://docdiff-clean'
train_dataloader = dict(
    batch_size=4,
    dataset=dict(
        ann_file=['data/clean-pages'] + ['data/dibco/train'] * 40,
        pipeline=[
            dict(type='docmm.LoadPair'),
            dict(type='docmm.RandomPairCrop', size=176, warp=0.7, scales=(0.6, 1.5), degrees=8),
            dict(type='docmm.RandomDegradation', modes=['binarize'], identity_probability=0.25),
            dict(type='docmm.PackPairInputs'),
        ],
    ),
)
val_dataloader = dict(dataset=dict(ann_file='data/dibco/val'))
test_dataloader = dict(dataset=dict(ann_file='data/dibco/test'))
train_cfg = dict(type='IterBasedTrainLoop', max_iters=4000, val_interval=1000)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
