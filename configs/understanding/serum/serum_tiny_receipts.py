_base_ = [
    '../_base_/documents.py',
    '../../spotting/_base_/tiny_recognizer.py',
    '../../_base_/schedule_muon.py',
]

# The spotter's backbone, neck and recognition encoder, applied to the full page.
spotter_init = dict(type='Pretrained', checkpoint='docmm://spotter')
model = dict(
    type='docmm.SeRum',
    keys=['company', 'date', 'address', 'total'],
    background_value=0.75,
    foreground_value=-2.6,
    backbone=dict(_base_.recognizer.backbone, init_cfg=dict(spotter_init, prefix='backbone')),
    neck=dict(_base_.recognizer.neck, init_cfg=dict(spotter_init, prefix='neck')),
    encoder=dict(
        _base_.recognizer.text_head.encoder, init_cfg=dict(spotter_init, prefix='text_head.encoder')
    ),
    query_decoder=dict(
        type='docmm.QueryDecoder',
        num_heads=5,
        hidden_size=256,
        num_layers=2,
        mask_channels=96,
        upsample=1,
        context_dilations=(1, 2, 4, 8),
    ),
    merge=dict(type='docmm.TokenMerge', attention_dim=32),
    decoder=dict(
        type='docmm.TextDecoder', channels=160, num_heads=5, hidden_size=480, num_layers=4
    ),
    max_length=400,
    total_keep_ratio=0.2,
    min_token_count=5000,
    train_cfg=dict(
        keep_ratios=(0.05, 0.15),
        max_sampled_queries=6,
        gt_mask_ratio=0.4,
        attention_loss_weight=0.2,
    ),
)

normalize = dict(type='docmm.NormalizeDocument', text_height=14.5, max_pixels=2_000_000)
train_pipeline = [
    dict(type='docmm.LoadImage', to_grayscale=True),
    dict(type='docmm.BlankPage', prob=0.07),
    dict(normalize, jitter=0.16, degradation_probability=0.3),
    dict(type='docmm.RandomTextLineDrop', drop_probability_range=(0.45, 1)),
    dict(type='docmm.PackDocumentInputs'),
]
test_pipeline = [train_pipeline[0], normalize, train_pipeline[-1]]
train_dataloader = dict(
    batch_size=3,
    dataset=dict(
        ann_file=['data/receipts/train', 'data/reprints', 'data/sroie/train'],
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(dataset=dict(ann_file='data/sroie/val', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(ann_file='data/sroie/test', pipeline=test_pipeline))

train_cfg = dict(type='IterBasedTrainLoop', max_iters=1800, val_interval=900)
pretrained_keys = {name: dict(lr_mult=0.5) for name in ('backbone', 'neck', 'encoder')}
optim_wrapper = dict(optimizer=dict(lr=1.6e-3), paramwise_cfg=dict(custom_keys=pretrained_keys))
