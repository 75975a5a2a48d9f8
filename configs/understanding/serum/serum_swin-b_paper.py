# The paper's fine-tuning on SROIE, from ImageNet weights instead of its document pre-training.
_base_ = '../_base_/documents.py'

model = dict(
    type='docmm.SeRum',
    keys=['company', 'date', 'address', 'total'],
    backbone=dict(
        type='docmm.TimmBackbone',
        name='swin_base_patch4_window7_224',
        pretrained=True,
        in_chans=1,
        img_size=(1280, 960),
        strict_img_size=False,
    ),
    encoder=dict(
        type='docmm.ConvEncoder',
        in_channels=1024,
        layers=[dict(channels=1024, kernel=1, padding=0, relu=False)],
    ),
    query_decoder=dict(type='docmm.QueryDecoder'),
    merge=dict(type='docmm.TokenMerge'),
    decoder=dict(type='docmm.TextDecoder'),
    train_cfg=dict(
        keep_ratios=(0.02, 1), max_sampled_queries=8, gt_mask_ratio=0.0, attention_loss_weight=0.0
    ),
)

normalize = dict(type='docmm.NormalizeDocument', text_height=20, max_pixels=1280 * 960)
test_pipeline = [
    dict(type='docmm.LoadImage', to_grayscale=True),
    normalize,
    dict(type='docmm.PackDocumentInputs'),
]
train_dataloader = dict(
    batch_size=24,
    sampler=dict(type='DefaultSampler'),
    dataset=dict(
        ann_file='data/sroie/train',
        pipeline=[test_pipeline[0], dict(normalize, jitter=0.1), test_pipeline[2]],
    ),
)
val_dataloader = dict(dataset=dict(ann_file='data/sroie/val', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(ann_file='data/sroie/test', pipeline=test_pipeline))

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=300, val_interval=10)
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='Adam', lr=5e-5))
param_scheduler = [dict(type='StepLR', step_size=30, gamma=0.1)]
auto_scale_lr = dict(base_batch_size=24)
default_hooks = dict(checkpoint=dict(by_epoch=True, interval=10))
