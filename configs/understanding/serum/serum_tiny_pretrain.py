# Pre-trains line detection and recognition on page strips. Fine-tune from it with `load_from`.
_base_ = 'serum_tiny_receipts.py'

model = dict(modes=['spotting'], train_cfg=dict(keep_ratios=(0.1, 0.4), max_sampled_queries=8))
random_strip = dict(type='docmm.RandomStrip', height=128)
train_dataloader = dict(
    batch_size=2,
    dataset=dict(
        pipeline=[
            _base_.train_pipeline[0],
            _base_.train_pipeline[2],
            random_strip,
            _base_.test_pipeline[-1],
        ],
    ),
)
train_cfg = dict(max_iters=3000)
val_cfg = val_dataloader = val_evaluator = None
