import pytest
import torch
from mmengine.optim.optimizer import amp_optimizer_wrapper

from docmm.engine import amp


@pytest.mark.parametrize(
    ('has_bf16', 'expected_dtype'), [(True, torch.bfloat16), (False, torch.float32)]
)
def test_cpu_amp_uses_bf16_only_if_supported(monkeypatch, has_bf16, expected_dtype):
    monkeypatch.setattr(amp, 'get_device', lambda: 'cpu')
    monkeypatch.setattr(amp, 'has_cpu_bf16', lambda: has_bf16)
    layer = torch.nn.Linear(2, 2)
    wrapper = amp.build_amp_optim_wrapper(optimizer=torch.optim.SGD(layer.parameters(), lr=0.1))
    with wrapper.optim_context(layer):
        assert layer(torch.ones(2)).dtype == expected_dtype


@pytest.mark.parametrize(
    ('capability', 'dtype', 'expects_bf16'),
    [
        ((9, 0), None, True),
        ((8, 0), None, True),
        ((7, 5), None, False),
        ((7, 5), 'bfloat16', True),
        ((9, 0), 'float16', False),
    ],
)
def test_cuda_amp_scales_loss_only_without_bf16(monkeypatch, capability, dtype, expects_bf16):
    monkeypatch.setattr(amp, 'get_device', lambda: 'cuda')
    monkeypatch.setattr(amp, 'has_native_bf16', amp.has_native_bf16.__wrapped__)
    monkeypatch.setattr(torch.cuda, 'get_device_capability', lambda device: capability)
    monkeypatch.setattr(amp_optimizer_wrapper, 'is_cuda_available', lambda: True)
    monkeypatch.setattr(amp_optimizer_wrapper, 'GradScaler', object)
    optimizer = torch.optim.SGD(torch.nn.Linear(2, 2).parameters(), lr=0.1)
    wrapper = amp.build_amp_optim_wrapper(dtype=dtype, optimizer=optimizer)
    assert isinstance(wrapper, amp.Bf16OptimWrapper) == expects_bf16
    assert hasattr(wrapper, 'loss_scaler') != expects_bf16
    assert type(wrapper)._clip_grad is amp.OptimWrapper._clip_grad


def test_bf16_wrapper_resumes_from_state_with_loss_scaler():
    optimizer = torch.optim.SGD(torch.nn.Linear(2, 2).parameters(), lr=0.1)
    wrapper = amp.Bf16OptimWrapper('cpu', optimizer=optimizer)
    state = wrapper.state_dict() | {'loss_scaler': {'scale': 1024.0}}
    state['param_groups'][0]['lr'] = 0.5
    wrapper.load_state_dict(state)
    assert wrapper.get_lr()['lr'] == [0.5]


@pytest.mark.gpu
def test_cuda_amp_updates_weights_in_best_supported_dtype():
    layer = torch.nn.Linear(2, 2).cuda()
    initial_weight = layer.weight.detach().clone()
    wrapper = amp.build_amp_optim_wrapper(optimizer=torch.optim.SGD(layer.parameters(), lr=1))
    with wrapper.optim_context(layer):
        output = layer(torch.ones(2, device='cuda'))
    wrapper.update_params(output.float().mean() / 100)
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    assert output.dtype == (torch.bfloat16 if has_bf16 else torch.float16)
    assert (layer.weight != initial_weight).all()
