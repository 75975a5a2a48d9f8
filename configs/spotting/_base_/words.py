# Iteration-based training on crops, and testing on full images. A derived config sets the stores.
_base_ = '../../_base_/iter_based_runtime.py'

train_dataloader = dict(dataset=dict(task='spotting'))
val_dataloader = dict(dataset=dict(task='spotting'))
test_dataloader = val_dataloader
val_evaluator = dict(type='docmm.SpottingMetric')
test_evaluator = val_evaluator

default_hooks = dict(
    # Out-of-vocabulary characters are logged, and trained as U+FFFD.
    vocabulary_check=dict(type='docmm.VocabularyCheckHook', strict=False),
    labels_check=dict(type='docmm.FullLabelsCheckHook'),
)
