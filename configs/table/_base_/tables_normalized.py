# The input of the tiny models: grayscale, deskewed and scaled to one text height.
_base_ = '../../_base_/lmdb_loaders.py'

train_pipeline = [
    dict(type='docmm.LoadImage', to_grayscale=True),
    dict(type='docmm.LoadTable'),
    dict(type='docmm.RandomMargins', prob=0.6),
    dict(type='docmm.Degrade', prob=0.35),
    dict(type='docmm.NormalizeTable', text_height=5.6, jitter=0.15),
    dict(type='docmm.PackTableInputs'),
]
test_pipeline = [
    dict(type='docmm.LoadImage', to_grayscale=True),
    dict(type='docmm.NormalizeTable', text_height=5.6),
    dict(type='docmm.PackTableInputs'),
]
tta_model = dict(type='docmm.TableTTAModel')
tta_pipeline = [
    test_pipeline[0],
    dict(
        type='TestTimeAug',
        transforms=[
            [dict(type='docmm.NormalizeTable', text_height=height) for height in (5.6, 5.0, 6.3)],
            [test_pipeline[2]],
        ],
    ),
]

train_dataloader = dict(
    dataset=dict(
        task='table',
        ann_file=['data/pubtables-1m/train', 'data/synth-tables'],
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    dataset=dict(
        task='table',
        ann_file='data/pubtables-1m/val',
        pipeline=test_pipeline,
    ),
)
test_dataloader = dict(dataset=dict(val_dataloader['dataset'], ann_file='data/pubtables-1m/test'))
val_evaluator = dict(type='docmm.TableMetric')
test_evaluator = val_evaluator
