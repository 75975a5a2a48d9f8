"""Exports a model's graphs as an archive of ONNX files.

This uses torch's deprecated TorchScript exporter, so ``requirements/stack.txt`` bounds torch to the
tested releases. ``docs/install.md`` says why the supported exporter cannot replace it yet.
"""

import io
import json
import warnings
import zipfile
from typing import override

import torch
from torch import Tensor, nn

from docmm.models.exportable import ExportableModel, ExportSpec

_OPSET_VERSION = 17


class _ExportWrapper(nn.Module):
    """Presents the function of an ``ExportSpec`` as a module."""

    def __init__(self, model: ExportableModel, spec: ExportSpec) -> None:
        super().__init__()
        self.model = model  # The exporter finds the parameters through this submodule.
        self.function = spec.function

    @override
    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.function(*inputs)


def _export_graph(model: ExportableModel, spec: ExportSpec) -> bytes:
    example_inputs = tuple(example for example, _ in spec.inputs)
    dynamic_axes = {f'input{index}': list(axes) for index, (_, axes) in enumerate(spec.inputs)}
    stream = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # A user can act neither on the deprecation nor on the exporter's warnings about the graphs.
        warnings.filterwarnings('ignore', 'You are using the legacy TorchScript-based ONNX export')
        warnings.filterwarnings('ignore', module=r'torch\.(onnx|functional)')
        warnings.simplefilter('ignore', torch.jit.TracerWarning)
        torch.onnx.export(
            _ExportWrapper(model, spec).eval(),
            example_inputs,
            stream,  # type: ignore[arg-type]
            input_names=list(dynamic_axes),
            dynamic_axes=dynamic_axes,
            opset_version=_OPSET_VERSION,
            dynamo=False,
        )
    return stream.getvalue()


def export_onnx_archive(model: ExportableModel) -> bytes:
    """Export every graph of a model.

    Args:
        model: A model on the CPU.

    Returns:
        A zip archive with ``NAME.onnx`` for each graph, and ``settings.json``, which holds the
        model's settings and the graph names as ``graphs``.
    """
    specs = model.get_export_specs()
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, 'w') as archive:
        archive.writestr('settings.json', json.dumps(model.settings | {'graphs': list(specs)}))
        for name, spec in specs.items():
            archive.writestr(f'{name}.onnx', _export_graph(model, spec))
    return stream.getvalue()
