_base_ = ['../_base_/formulas.py', '../_base_/printed_symbols.py']

model = dict(
    type='docmm.FormulaRecognizer',
    symbols=_base_.symbols,
    encoder=dict(
        type='docmm.ConvEncoder',
        layers=[
            dict(channels=64, pool=(2, 2)),
            dict(channels=128, pool=(2, 2)),
            dict(channels=256),
            dict(channels=256, pool=(2, 1)),
            dict(channels=512, pool=(1, 2)),
            dict(channels=512, padding=0),
        ],
    ),
    decoder=dict(type='docmm.AttentionLSTM'),
)

train_dataloader = dict(batch_size=20, num_workers=4, dataset=dict(ann_file='data/im2latex/train'))
val_dataloader = dict(dataset=dict(ann_file='data/im2latex/val'))
default_hooks = dict(vocabulary_check=dict(strict=False))  # Rare tokens map to <unk>.
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=15, val_interval=1)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='Adam', lr=1e-3))
param_scheduler = [
    dict(type='ConstantLR', factor=0.1, end=3),  # for two epochs: mmengine restores it at end - 1
    dict(type='ExponentialLR', gamma=0.1 ** (1 / 7), begin=6, end=14),
]
auto_scale_lr = dict(base_batch_size=20)
