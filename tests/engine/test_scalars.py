import json
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer, MessageHub
from torch.overrides import TorchFunctionMode
from toy_training import build_runner, load_last_checkpoint

from docmm.engine import scalars

UPSTREAM_OVERRIDES = {
    'default_hooks.runtime_info.type': 'mmengine.RuntimeInfoHook',
    'optim_wrapper.type': 'mmengine.OptimWrapper',
}


class HostReadRecorder(TorchFunctionMode):
    """Records the iterations in which a floating-point tensor is converted to host data."""

    READ_NAMES = ('item', 'tolist', 'numpy', 'cpu', '__float__', '__int__', '__bool__', '__array__')

    def __init__(self, runner):
        super().__init__()
        self.model = runner.model
        self.iterations = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in self.READ_NAMES and args[0].is_floating_point():
            self.iterations.add(self.model.iteration)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize(
    ('by_epoch', 'overrides', 'expected_iterations'),
    [
        (False, {}, {10, 20, 30, 40}),
        (True, {}, {10, 20, 30, 40}),
        (False, UPSTREAM_OVERRIDES, set(range(1, 41))),
    ],
)
def test_tensors_are_read_only_when_logged(
    isolated_runner, by_epoch, overrides, expected_iterations
):
    runner = build_runner(by_epoch=by_epoch, overrides=overrides)
    with HostReadRecorder(runner) as recorder:
        runner.train()
    assert recorder.iterations - {0} == expected_iterations


def test_logged_and_saved_values_equal_mmengine_across_resume(isolated_runner):
    def train_and_read_logs(overrides):
        records = []
        for max_iters in (25, 40):
            length_overrides = {'train_cfg.max_iters': max_iters, 'resume': max_iters == 40}
            runner = build_runner(overrides=overrides | length_overrides)
            runner.train()
            log_path = Path(runner.log_dir, 'vis_data/scalars.json')
            records += map(json.loads, log_path.read_text().splitlines())
            log_path.unlink()
        buffers = load_last_checkpoint()['message_hub']['log_scalars']
        assert {type(buffer) for buffer in buffers.values()} == {HistoryBuffer}
        records.append({key: np.array(buffer.data).tolist() for key, buffer in buffers.items()})
        return [[item for item in record.items() if 'time' not in item[0]] for record in records]

    expected = train_and_read_logs(UPSTREAM_OVERRIDES)
    assert {'loss_a', 'grad_norm', 'accuracy'} < dict(expected[0]).keys()
    assert train_and_read_logs({}) == expected


def test_history_of_mixed_types_keeps_order_and_values(monkeypatch):
    monkeypatch.setattr(scalars, 'MAX_PENDING_ITERATIONS', 7)
    rng = np.random.default_rng(0)
    converters = [float, np.float32, torch.tensor, lambda x: torch.tensor([x]).bfloat16()]
    expected_hub = MessageHub('expected')
    hub = MessageHub('actual')
    for number in rng.normal(size=100).tolist():
        value = converters[rng.integers(len(converters))](number)
        expected_hub.update_scalar('loss', value)
        scalars.log_scalar(hub, 'loss', value)
        if isinstance(value, torch.Tensor):
            value.zero_()
        assert len(hub.get_scalar('loss')._pending_values) < 7
        if rng.random() < 0.1:
            assert hub.get_scalar('loss').mean(5) == expected_hub.get_scalar('loss').mean(5)
    np.testing.assert_array_equal(hub.get_scalar('loss').data, expected_hub.get_scalar('loss').data)


@pytest.mark.gpu
def test_iterations_between_log_lines_do_not_synchronize(isolated_runner):
    def set_sync_debug_mode(iteration, losses):
        torch.cuda.set_sync_debug_mode('error' if 2 <= iteration < 9 else 'default')

    runner = build_runner(set_sync_debug_mode)
    runner.model.data_preprocessor._non_blocking = True
    try:
        runner.train()
    finally:
        torch.cuda.set_sync_debug_mode('default')
