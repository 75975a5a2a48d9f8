_base_ = ['../_base_/formulas.py', '../_base_/printed_symbols.py', '../../_base_/schedule_muon.py']

model = dict(
    type='docmm.FormulaRecognizer',
    symbols=_base_.symbols,
    encoder=dict(
        type='docmm.ConvEncoder',
        layers=[
            dict(channels=24, kernel=5, padding=2, stride=2, norm=True),
            dict(channels=64, stride=2, norm=True),
            dict(channels=64, norm=True),
            dict(channels=128, stride=2, norm=True),
            dict(channels=128, norm=True),
            dict(channels=160, norm=True, relu=False),
        ],
        max_period=100,
    ),
    decoder=dict(
        type='docmm.RelativeLSTM',
        embedding_dim=96,
        hidden_size=192,
        output_size=128,
        attention_dim=64,
        coverage=(3, 3),
        dropout=0.0,
    ),
)

train_dataloader = dict(
    batch_size=18,
    batch_sampler=dict(small_first=True),
    dataset=dict(ann_file=['data/formulas/train', 'data/formulas/train-b']),
)
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=2, val_interval=1)
optim_wrapper = dict(optimizer=dict(lr=4e-3), clip_grad=dict(max_norm=1))
auto_scale_lr = dict(base_batch_size=36)
