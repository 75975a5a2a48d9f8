# Muon with a linear warmup, and linear decay to 1% of the learning rate over the whole run.
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='docmm.Muon', lr=3e-3, weight_decay=0.05),
    clip_grad=dict(max_norm=5),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.02, by_epoch=False, end=60),
    dict(type='LinearLR', start_factor=1, end_factor=0.01, by_epoch=False),
]
auto_scale_lr = dict(base_batch_size=4)
