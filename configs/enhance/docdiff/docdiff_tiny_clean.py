_base_ = '_base_docdiff_tiny.py'

modes = ['denoise', 'watermark', 'seal']
model = dict(modes=modes)

train_dataloader = dict(
    dataset=dict(
        ann_file=['data/clean-pages'] + ['data/noisyoffice/train'] * 2,
        pipeline=[
            dict(type='docmm.LoadPair'),
            dict(type='docmm.RandomPairCrop', size=128, warp=0.4, scales=(0.8, 1.3), degrees=4),
            dict(type='docmm.RandomDegradation', modes=modes, identity_probability=0.12),
            dict(type='docmm.PackPairInputs'),
        ],
    )
)
val_dataloader = dict(dataset=dict(ann_file=[f'data/{mode}/val' for mode in modes]))
test_dataloader = dict(dataset=dict(ann_file=[f'data/{mode}/test' for mode in modes]))
train_cfg = dict(type='IterBasedTrainLoop', max_iters=9200, val_interval=4600)
