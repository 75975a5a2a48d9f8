# Printed formulas at about 110 dpi, the resolution of im2latex's images at half size.
_base_ = ['../../_base_/lmdb_loaders.py', '../../_base_/default_runtime.py']

train_pipeline = [
    dict(type='docmm.LoadImage', to_grayscale=True),
    dict(type='docmm.LoadLatex'),
    dict(type='docmm.NormalizeFormula', text_height=11.5, jitter=0.06),
    dict(type='docmm.DistortFormula'),
    dict(type='docmm.PackFormulaInputs'),
]
test_pipeline = [
    dict(type='docmm.LoadImage', to_grayscale=True),
    dict(type='docmm.LoadLatex', use_reference_tokens=True),
    dict(type='docmm.NormalizeFormula', text_height=11.5),
    dict(type='docmm.PackFormulaInputs'),
]

train_dataloader = dict(
    # `max_cost` limits pixels times tokens, to which the decoder's memory use is proportional.
    batch_sampler=dict(use_transformed_sizes=True, bucket_batch_count=4096, max_cost=1.5e7),
    dataset=dict(task='formula', ann_file='data/formulas/train', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=64,
    dataset=dict(task='formula', ann_file='data/formulas/val', pipeline=test_pipeline),
)
test_dataloader = dict(
    batch_size=64, dataset=dict(val_dataloader['dataset'], ann_file='data/im2latex/test')
)
val_evaluator = dict(type='docmm.FormulaMetric')
test_evaluator = val_evaluator

default_hooks = dict(vocabulary_check=dict(type='docmm.VocabularyCheckHook'))
