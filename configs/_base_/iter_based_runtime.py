# Iteration-based training. Batches are not grouped by size.
_base_ = ['lmdb_loaders.py', 'default_runtime.py']

train_dataloader = dict(sampler=dict(type='InfiniteSampler'), batch_sampler=None)
default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=1000),
    logger=dict(interval=100, log_metric_by_epoch=False),
)
log_processor = dict(by_epoch=False, window_size=100)
