import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from toy_training import build_runner, load_last_checkpoint

from docmm.cli import launch
from docmm.engine import time_budget

PEAK_LR = 3e-3
LONG_RUNS = {
    'iterations': {'by_epoch': False, 'overrides': {'train_cfg.max_iters': 5000}},
    'epochs': {'by_epoch': True, 'overrides': {'train_cfg.max_epochs': 250}},
}


@pytest.fixture
def train_model(isolated_runner, monkeypatch):
    """Trains with a mock clock, on which each iteration takes one second."""
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(time_budget, 'time', clock)

    def run_training(max_time, by_epoch=False, overrides=None, resume=False, failing_step=None):
        def advance_clock(iteration, losses):
            if iteration == failing_step:
                raise KeyboardInterrupt
            clock.seconds += 1

        overrides = {'resume': resume, **(overrides or {})}
        if max_time:
            hook = {'type': 'docmm.TimeBudgetHook', 'max_time': max_time}
            overrides['default_hooks.param_scheduler'] = hook
        runner = build_runner(advance_clock, by_epoch, overrides)
        runner.train()
        return runner

    return run_training


def get_learning_rates(runner):
    return runner.message_hub.get_scalar('train/lr').data[0]


@pytest.mark.parametrize('options', LONG_RUNS.values(), ids=LONG_RUNS)
def test_schedule_is_compressed_and_ends_with_checkpoint_and_validation(train_model, options):
    runner = train_model(47, **options)
    assert runner.iter == load_last_checkpoint()['meta']['iter'] == 47
    assert runner.val_evaluator.metrics[0].evaluation_count == 1
    learning_rates = get_learning_rates(runner)
    assert learning_rates[0] == pytest.approx(0.02 * PEAK_LR)
    assert learning_rates.argmax() == 5  # The warmup takes a tenth of the budget.
    expected = PEAK_LR * (1 - 0.99 * np.arange(47) / 47)
    np.testing.assert_allclose(learning_rates[5:], expected[5:], atol=1e-3 * PEAK_LR)


def test_epoch_milestones_follow_the_budget(train_model):
    scheduler = {'type': 'MultiStepLR', 'milestones': [50, 75], 'gamma': 0.1}
    runner = train_model(32, True, {'train_cfg.max_epochs': 100, 'param_scheduler': [scheduler]})
    expected = PEAK_LR * np.repeat([1, 0.1, 0.01], [16, 8, 8])
    np.testing.assert_allclose(get_learning_rates(runner), expected)


@pytest.mark.parametrize('by_epoch', [False, True])
def test_sufficient_budget_changes_nothing(train_model, by_epoch):
    schedulers = [
        {'type': 'LinearLR', 'by_epoch': False, 'end': 4},
        {'type': 'ExponentialLR', 'gamma': 0.9, 'by_epoch': by_epoch},
    ]
    expected = train_model(None, by_epoch, {'param_scheduler': schedulers})
    runner = train_model(41, by_epoch, {'param_scheduler': schedulers})
    np.testing.assert_array_equal(get_learning_rates(runner), get_learning_rates(expected))
    assert runner.model.weight.equal(expected.model.weight)


@pytest.mark.parametrize('options', LONG_RUNS.values(), ids=LONG_RUNS)
def test_resumed_run_uses_remaining_budget(train_model, options):
    expected = get_learning_rates(train_model(32, **options))
    with pytest.raises(KeyboardInterrupt):
        train_model(32, failing_step=25, **options)
    runner = train_model(32, resume=True, **options)
    np.testing.assert_allclose(get_learning_rates(runner), expected, atol=1e-3 * PEAK_LR)

    assert train_model(32, resume=True, **options).model.iteration == 0
    extended_runner = train_model(64, resume=True, **options)
    assert extended_runner.iter == 64
    assert get_learning_rates(extended_runner)[32] == pytest.approx(PEAK_LR / 2, rel=0.02)


@pytest.mark.parametrize(('accumulation_count', 'expected_iteration'), [(1, 1), (4, 4)])
def test_expired_budget_completes_one_update(train_model, accumulation_count, expected_iteration):
    train_model(0.1, overrides={'optim_wrapper.accumulative_counts': accumulation_count})
    assert load_last_checkpoint()['meta']['iter'] == expected_iteration


def test_durations_have_units_and_must_be_positive(capsys):
    texts = ['90', '90s', '1.5m', '.025h']
    assert [launch._parse_duration(text) for text in texts] == pytest.approx([90] * 4)
    for number, unit in itertools.product(['0', '-1', 'nan', 'inf', '', '1:30'], ['', 'm']):
        with pytest.raises(SystemExit):
            launch.run_training(['config.py', f'--max-time={number}{unit}'])
        assert 'must be a positive duration' in capsys.readouterr().err
