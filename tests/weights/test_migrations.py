import pytest
import torch
from mmengine.runner import CheckpointLoader

from docmm.weights.migrations import upgrade_format_1

FOREIGN_NAMES = ['a.rows.first.w', 'global_head.first.w', 'decoder.layers.0.page.w', 'placed']


@pytest.mark.parametrize(
    'entries',
    [
        {'optimizer': None},
        {'optimizer': [1]},
        {'optimizer': {'state': [1]}},
        {'optimizer': {'state': {0: 1}}},
        {'ema_state_dict': None},
        {'settings': {'step': 1}, 'card': 'text', 'model': {'type': 'LoadImage', 'grey': 1}},
    ],
    ids=str,
)
def test_checkpoint_of_other_package_loads_unchanged(tmp_path, entries):
    checkpoint = {'state_dict': dict.fromkeys(FOREIGN_NAMES, 0), **entries}
    torch.save(checkpoint, tmp_path / 'other.pth')
    assert CheckpointLoader.load_checkpoint(str(tmp_path / 'other.pth'), 'cpu') == checkpoint


def test_state_of_several_optimizers_is_upgraded():
    checkpoint = {'optimizer': {'generator': {'state': {0: {'step': 3, 'mean': 1, 'square': 2}}}}}
    upgrade_format_1(checkpoint)
    expected_state = {'step': 3, 'exp_avg': 1, 'exp_avg_sq': 2}
    assert checkpoint['optimizer']['generator']['state'] == {0: expected_state}
