"""Training on a GPU. `test_configs.py` covers every config, and `test_devices.py` inference."""

import pytest
import torch
from mmengine.runner import CheckpointLoader
from support import ROOT

from docmm.cli import launch
from docmm.engine.muon import Muon
from docmm.models.layers.attention import apply_attention

pytestmark = pytest.mark.gpu


def test_fused_attention_matches_cpu_outputs_and_gradients():
    torch.manual_seed(0)
    shapes = [(2, 3, 5, 32), (2, 3, 7, 32), (2, 3, 7, 64), (2, 1, 5, 7)]
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]

    def compute_output_and_gradients(device):
        output = apply_attention(*(tensor.to(device) for tensor in inputs)).cpu()
        return [output, *torch.autograd.grad(output.square().sum(), inputs)]

    expected = compute_output_and_gradients('cpu')
    torch.testing.assert_close(compute_output_and_gradients('cuda'), expected, atol=1e-3, rtol=1e-3)


def test_muon_update_matches_cpu():
    torch.manual_seed(0)
    gradients = [torch.randn(32, 16, 3, 3), torch.randn(32)]

    def compute_updates(device):
        parameters = [torch.zeros_like(gradient, device=device) for gradient in gradients]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient.to(device)
        Muon(parameters, lr=1).step()
        return [parameter.cpu() for parameter in parameters]

    torch.testing.assert_close(
        compute_updates('cuda'), compute_updates('cpu'), atol=0.05, rtol=0.05
    )


@pytest.mark.parametrize('options', [['--amp'], ['--cfg-options', 'compile=True']], ids=str)
def test_fine_tuning_updates_weights_and_keeps_accuracy(options, stores, tmp_path):
    config_path = tmp_path / 'mine.py'
    config_path.write_text(f"""
_base_ = {str(ROOT / 'configs/table/split_merge/split-merge_tiny_4e_pubtables.py')!r}
load_from = 'docmm://split-merge'
train_dataloader = dict(num_workers=2, dataset=dict(ann_file={str(stores['table'])!r}))
val_dataloader = test_dataloader = dict(dataset=dict(ann_file={str(stores['table'])!r}))
train_cfg = dict(max_epochs=1)
work_dir = {str(tmp_path)!r}
""")
    launch.run_training([str(config_path), *options])

    checkpoint_path = str(tmp_path / 'epoch_1.pth')
    trained = CheckpointLoader.load_checkpoint(checkpoint_path, 'cpu')['state_dict']
    pretrained = CheckpointLoader.load_checkpoint('docmm://split-merge', 'cpu')['state_dict']
    assert trained.keys() == pretrained.keys()
    assert all(tensor.isfinite().all() for tensor in trained.values())
    assert any((tensor != pretrained[name]).any() for name, tensor in trained.items())
    assert launch.run_testing([str(config_path), checkpoint_path])['table/teds_struct'] > 0.8
