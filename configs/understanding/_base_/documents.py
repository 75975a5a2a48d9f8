# Iteration-based training on full pages. A derived config adds the stores and the pipelines.
_base_ = '../../_base_/iter_based_runtime.py'

train_dataloader = dict(dataset=dict(task='extraction'))
val_dataloader = dict(dataset=dict(task='extraction'))
test_dataloader = val_dataloader
val_evaluator = dict(type='docmm.ExtractionMetric')
test_evaluator = val_evaluator

default_hooks = dict(
    checkpoint=dict(interval=500),
    vocabulary_check=dict(type='docmm.VocabularyCheckHook'),
)
