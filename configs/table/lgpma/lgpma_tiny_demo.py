# The config of `make demo`: one epoch of the tiny model from scratch, on synthetic tables.
_base_ = 'lgpma_tiny_9e_pubtables.py'

train_dataloader = dict(batch_size=1, dataset=dict(ann_file='data/demo/train'))
val_dataloader = dict(dataset=dict(ann_file='data/demo/val'))
test_dataloader = val_dataloader
train_cfg = dict(max_epochs=1)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
default_hooks = dict(logger=dict(interval=100))
