"""The torch inference path. Without a GPU, it runs on the CPU under a GPU's constraints."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageOps
from support import draw_grid, make_sans_renderer
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten

from docmm import apis
from docmm.deploy.export import load_exported_model
from docmm.latex.render import render_mathtext
from docmm.models.exportable import TorchOps

LINES = ['Northumberland Cornermarket Ltd', '12 Millstream Road, 40213 York', 'Total 8.20']
SYNC_FUNCTIONS = '__bool__', '__int__', '__index__', '__float__', 'item', 'tolist', 'nonzero', 'cpu'


class DeviceMonitor(TorchFunctionMode):
    """Rejects operations that mix NumPy arrays with tensors, and records synchronizations.

    Attributes:
        step_count: The number of decoding steps.
        sync_steps: The step counts at which the host read a tensor.
        batch_sizes: The batch sizes of all convolutions.
    """

    def __init__(self):
        super().__init__()
        self.step_count = 0
        self.sync_steps = set()
        self.batch_sizes = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, '__name__', '')
        has_numpy_argument = any(isinstance(value, np.ndarray) for value in tree_flatten(args)[0])
        assert name == 'tensor' or not (has_numpy_argument or name == '__array__'), name
        if name == 'log_softmax':
            self.step_count += 1
        if name == 'conv2d':
            self.batch_sizes.add(len(args[0]))
        if name in SYNC_FUNCTIONS:
            self.sync_steps.add(self.step_count)
        return function(*args, **kwargs or {})


def get_first_pages(output):
    return [prediction['pages'][0] for prediction in output['predictions']]


@pytest.fixture(params=['cpu', pytest.param('cuda', marks=pytest.mark.gpu)])
def run_both_backends(request, monkeypatch):
    """A function that returns ONNX Runtime's pages, torch's pages and torch's monitor."""

    def run(inferencer_class, inputs, **options):
        onnx_output = inferencer_class(device='cpu', **options)(inputs)
        monkeypatch.setattr(TorchOps, 'sync_interval', 8)
        monkeypatch.setattr(TorchOps, 'batch_size_multiplier', 16)
        monkeypatch.setattr(
            'docmm.deploy.loading.load_cached_onnx', lambda path: load_exported_model(path)[0]
        )
        inferencer = inferencer_class(device=request.param, **options)
        with DeviceMonitor() as monitor, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            torch_output = inferencer(inputs)
        return get_first_pages(onnx_output), get_first_pages(torch_output), monitor

    return run


def render_page(lines=LINES, width=460):
    image = Image.new('RGB', (width, 140), 'white')
    make_sans_renderer(20).draw(ImageDraw.Draw(image), lines, (20, 20), 420, 0.5)
    return image


def render_pages():
    """Return pages of two sizes, of which the second is blank."""
    other_lines = ['Westmorland Stores Ltd', '7 Abbey Lane, 51877 Leeds', 'Total 31.45']
    return [render_page(), render_page([]), render_page(other_lines, 400), render_page(other_lines)]


def get_word_texts(pages):
    return [[word['text'] for word in page['words']] for page in pages]


def get_field_values(pages):
    return [
        {key: field and (field['text'], field['bbox']) for key, field in page['fields'].items()}
        for page in pages
    ]


def test_formula_decoding_is_batched_without_per_token_sync(run_both_backends):
    texts = ['x^{2}+y^{2}+z^{2}=7a+3b', 'a+b+c+d=2x+3y+4z', 'x_{1}+x_{2}+x_{3}=9y+4z']
    images = [np.pad(render_mathtext([*text]), 8, constant_values=255) for text in texts]
    onnx_pages, torch_pages, monitor = run_both_backends(apis.FormulaInferencer, images)
    assert [page['latex'] for page in onnx_pages] == texts
    assert [page['latex'] for page in torch_pages] == texts
    assert monitor.step_count <= 32
    assert monitor.sync_steps <= {0, 8, 16, 17, 24, 32}


def test_spotting_decodes_all_pages_in_one_search(run_both_backends):
    onnx_pages, torch_pages, monitor = run_both_backends(apis.SpotInferencer, render_pages())
    texts = get_word_texts(torch_pages)
    assert texts == get_word_texts(onnx_pages)
    assert '8.20' in texts[0]
    assert not texts[1]
    assert '31.45' in texts[2]
    assert monitor.step_count <= 24
    assert len(monitor.sync_steps) <= 1 + monitor.step_count / 4


def test_extraction_decodes_all_pages_in_one_search(run_both_backends):
    onnx_pages, torch_pages, monitor = run_both_backends(apis.ExtractInferencer, render_pages())
    fields = get_field_values(torch_pages)
    assert fields == get_field_values(onnx_pages)
    assert '40213' in fields[0]['address'][0]
    assert monitor.step_count <= 64
    assert len(monitor.sync_steps) <= 1 + monitor.step_count / 4


@pytest.mark.parametrize('mode', ['denoise', 'binarize'])
def test_enhancement_batches_pages_of_equal_size(run_both_backends, mode):
    images = [*render_pages(), ImageOps.invert(render_page())]
    onnx_pages, torch_pages, monitor = run_both_backends(
        apis.EnhanceInferencer, images, mode=mode, steps=2
    )
    for onnx_page, torch_page in zip(onnx_pages, torch_pages, strict=True):
        expected = np.array(onnx_page['image'].convert('L'), int)
        actual = np.array(torch_page['image'].convert('L'), int)
        assert np.abs(actual - expected).mean() < 0.5
    assert monitor.batch_sizes == {1, 4}


def test_table_html_is_equal_on_both_backends(run_both_backends):
    (onnx_page,), (torch_page,), _ = run_both_backends(
        apis.TableInferencer, draw_grid()[0], cropped=True, reader=None
    )
    assert torch_page['tables'][0]['html'] == onnx_page['tables'][0]['html']
