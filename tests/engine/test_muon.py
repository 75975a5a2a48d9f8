import pytest
import torch

from docmm.engine.muon import Muon, orthogonalize_matrices


@pytest.mark.parametrize('shape', [(20, 60), (60, 20)])
def test_orthogonalize_moves_singular_values_close_to_one(shape):
    torch.manual_seed(0)
    singular_values = torch.linalg.svdvals(orthogonalize_matrices(torch.randn(2, *shape) * 100))
    assert singular_values.min() > 0.6
    assert singular_values.max() < 1.25


def test_muon_fits_convolution_kernel_and_bias():
    torch.manual_seed(0)
    teacher = torch.nn.Conv2d(4, 16, 3)
    student = torch.nn.Conv2d(4, 16, 3)
    optimizer = Muon(student.parameters(), lr=0.01)
    inputs = torch.randn(8, 4, 9, 9)
    for _ in range(200):
        optimizer.zero_grad()
        loss = (student(inputs) - teacher(inputs).detach()).square().mean()
        loss.backward()
        optimizer.step()
    torch.testing.assert_close(student.state_dict(), teacher.state_dict(), atol=0.01, rtol=0)
