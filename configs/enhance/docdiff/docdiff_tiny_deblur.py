_base_ = '_base_docdiff_tiny.py'

model = dict(
    modes=['deblur'],
    denoiser=dict(widths=(16, 32, 40), blocks=(1, 1)),
    loss_pixel=dict(_delete_=True, type='mmdet.MSELoss', loss_weight=15),
    loss_residual=dict(_delete_=True, type='mmdet.MSELoss', loss_weight=40),
    frequency_weights=(10, 0.5),
    blurred_target_ratio=0.2,
    noise_std=0,  # With initial noise, a network this small produces jagged strokes.
    max_residual=0.02,  # A higher limit also sharpens ambiguous strokes, which hurts OCR.
)

load_from = 'docmm://docdiff-clean'
train_dataloader = dict(
    dataset=dict(
        ann_file='data/clean-pages',
        pipeline=[
            dict(type='docmm.LoadPair'),
            dict(type='docmm.RandomPairCrop', size=128, warp=0.3, scales=(0.7, 1), degrees=4),
            dict(type='docmm.RandomDegradation', modes=['deblur'], identity_probability=0.08),
            dict(type='docmm.PackPairInputs'),
        ],
    )
)
val_dataloader = dict(dataset=dict(ann_file='data/deblur/val'))
test_dataloader = dict(dataset=dict(ann_file='data/deblur/test'))
train_cfg = dict(type='IterBasedTrainLoop', max_iters=7200, val_interval=3600)
optim_wrapper = dict(optimizer=dict(lr=3e-3))
