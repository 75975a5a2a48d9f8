import math
from pathlib import Path

import pytest
from toy_training import build_runner

from docmm.engine import loss_check
from docmm.errors import ModelError


def make_fault(faulty_iteration):
    def corrupt_loss(iteration, losses):
        if iteration == faulty_iteration:
            losses['loss_b'] = losses['loss_b'] * math.inf

    return corrupt_loss


def list_checkpoints():
    return sorted(path.stem for path in Path('work').glob('*.pth'))


@pytest.mark.parametrize(
    ('by_epoch', 'overrides', 'last_iteration', 'expected_checkpoints'),
    [
        (False, {}, 30, ['iter_20']),
        (False, {'default_hooks.checkpoint.interval': 12}, 24, ['iter_12']),
        (False, {'train_cfg.val_interval': 25}, 25, ['iter_20']),
        (False, {'train_cfg.max_iters': 23}, 23, ['iter_20']),
        (True, {'default_hooks.logger': None, 'train_cfg.max_epochs': 3}, 40, ['epoch_1']),
    ],
)
def test_first_non_finite_loss_is_reported_at_next_read(
    isolated_runner, by_epoch, overrides, last_iteration, expected_checkpoints
):
    runner = build_runner(make_fault(23), by_epoch, overrides)
    with pytest.raises(ModelError, match=r'iteration 23: .* loss: loss_b\. .* sample-4, sample-5$'):
        runner.train()
    assert runner.model.iteration == last_iteration
    assert list_checkpoints() == expected_checkpoints


def test_non_finite_gradient_of_finite_loss_is_not_saved(isolated_runner):
    def corrupt_gradient(iteration, losses):
        if iteration == 20:
            losses['loss_b'] = (losses['loss_b'] * 0).sqrt()

    with pytest.raises(ModelError, match='iteration 20: non-finite weights in weight'):
        build_runner(corrupt_gradient).train()
    assert not list_checkpoints()


@pytest.mark.parametrize(
    ('faulty_iteration', 'error_type', 'message'),
    [(3, ModelError, 'iteration 3: non-finite'), (None, IndexError, 'out of range')],
)
def test_later_exception_is_attributed_to_non_finite_loss(
    isolated_runner, faulty_iteration, error_type, message
):
    def raise_in_fifth_iteration(iteration, losses):
        make_fault(faulty_iteration)(iteration, losses)
        if iteration == 5:
            raise IndexError('out of range')

    runner = build_runner(raise_in_fifth_iteration)
    with pytest.raises(error_type, match=message):
        runner.train()


def test_earliest_divergence_of_all_processes_is_reported(isolated_runner, monkeypatch):
    remote_divergence = loss_check._Divergence(2, 'iteration 2 of rank 1')
    monkeypatch.setattr(loss_check, 'all_gather_object', lambda local: [local, remote_divergence])
    with pytest.raises(ModelError, match='iteration 2 of rank 1'):
        build_runner(make_fault(3)).train()
