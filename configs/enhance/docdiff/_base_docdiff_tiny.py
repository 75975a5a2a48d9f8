_base_ = ['../_base_/pairs.py', '../../_base_/schedule_muon.py']

tiny_unet = dict(type='docmm.DocDiffUNet', dropout=0.0, activation='ReLU', condition_dim=16)
model = dict(
    type='docmm.DocDiff',
    coarse=dict(tiny_unet, patch=2, widths=(16, 32, 48, 64), blocks=(1, 1), dilations=(2,)),
    denoiser=dict(tiny_unet, patch=2, widths=(16,), blocks=(1, 0), dilations=()),
    output='change',
    loss_pixel=dict(type='mmdet.SmoothL1Loss', beta=0.02, loss_weight=10),
    loss_residual=dict(type='mmdet.SmoothL1Loss', beta=0.01, loss_weight=2),
    frequency_weights=(10, 0.1),
    tile=1024,
)

train_dataloader = dict(batch_size=6)
optim_wrapper = dict(optimizer=dict(lr=2e-3), clip_grad=dict(max_norm=2))
auto_scale_lr = dict(base_batch_size=12)
