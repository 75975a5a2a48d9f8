# Data loaders for LMDB stores. A config adds each dataset's `task`, `ann_file` and `pipeline`.
train_dataloader = dict(
    batch_size=2,
    num_workers=1,  # Enough for training on a CPU. Increase it for a GPU.
    worker_init_fn=dict(type='docmm.seed_worker'),
    sampler=dict(type='DefaultSampler', shuffle=True),
    batch_sampler=dict(type='docmm.BucketBatchSampler'),
    dataset=dict(type='docmm.LMDBDataset'),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(type='docmm.LMDBDataset', test_mode=True),
)
test_dataloader = val_dataloader
