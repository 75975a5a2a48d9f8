# Trains the tiny spotter's backbone and recognizer on an mmocr LMDB of word crops. Use the
# checkpoint as `load_from` in `spotter_tiny.py`.
_base_ = [
    '../_base_/tiny_recognizer.py',
    '../../_base_/schedule_muon.py',
    '../../_base_/default_runtime.py',
]

model = dict(
    _base_.recognizer,
    type='docmm.MaskedRecognizer',
    data_preprocessor=dict(type='mmocr.TextRecogDataPreprocessor', mean=[200], std=[70]),
)

pipeline = [
    dict(type='mmocr.LoadImageFromNDArray', color_type='grayscale'),
    dict(type='mmocr.LoadOCRAnnotations', with_text=True),
    dict(type='mmocr.RescaleToHeight', height=22, min_width=8, max_width=320),
    dict(type='mmocr.PackTextRecogInputs', meta_keys=('img_path', 'img_shape', 'valid_ratio')),
]
crop_dataset = dict(type='mmocr.RecogLMDBDataset', pipeline=pipeline)
train_dataloader = dict(
    batch_size=128,
    num_workers=1,
    sampler=dict(type='DefaultSampler', shuffle=True),
    dataset=dict(crop_dataset, ann_file='data/word-crops/textrecog_train.lmdb'),
)
val_dataloader = dict(
    batch_size=32,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(crop_dataset, ann_file='data/word-crops/textrecog_test.lmdb', test_mode=True),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='mmocr.WordMetric', mode=['exact', 'ignore_case'])
test_evaluator = val_evaluator

train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=1, val_interval=1)
auto_scale_lr = dict(base_batch_size=128)
