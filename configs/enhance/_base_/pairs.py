# Iteration-based training on crops of image pairs, and testing on full pages with EMA weights.
_base_ = '../../_base_/iter_based_runtime.py'

test_pipeline = [dict(type='docmm.LoadImage'), dict(type='docmm.PackPairInputs')]
train_dataloader = dict(dataset=dict(task='enhance'))
val_dataloader = dict(dataset=dict(task='enhance', pipeline=test_pipeline))
test_dataloader = val_dataloader
val_evaluator = dict(type='docmm.EnhanceMetric')
test_evaluator = val_evaluator

# The EMA momentum starts high, so that the random initialization does not persist in the average.
custom_hooks = [dict(type='EMAHook', ema_type='MomentumAnnealingEMA', momentum=1e-4, gamma=30)]
