# The small model with two fewer blocks and a lower text height, which halves its computation.
_base_ = 'split-merge_small_6e_pubtables.py'

model = dict(backbone=dict(dilations=((1,), (1, 2, 4), (2,))))
load_from = 'work_dirs/split-merge_small_6e_pubtables/epoch_6.pth'

_base_.train_dataloader.dataset.pipeline[4].text_height = 4.5
_base_.val_dataloader.dataset.pipeline[1].text_height = 4.5
_base_.test_dataloader.dataset.pipeline[1].text_height = 4.5
_base_.tta_pipeline[1].transforms[0] = [
    dict(type='docmm.NormalizeTable', text_height=height) for height in (4.5, 4.1, 5.1)
]
train_cfg = dict(max_epochs=4)
optim_wrapper = dict(optimizer=dict(lr=1.2e-3))
