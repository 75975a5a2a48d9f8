"""Whether a model gains from int8 convolutions on this CPU."""

import argparse
import io
import json
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import onnx
from onnxruntime.quantization import QuantType, quantize_static
from onnxruntime.quantization.shape_inference import quant_pre_process

from docmm.apis import EnhanceInferencer, SpotInferencer, TableInferencer
from docmm.deploy.export import load_exported_model
from docmm.deploy.onnx_export import export_onnx_archive
from docmm.runtime.onnx_runtime import OnnxBackend
from docmm.weights.format import HEADER_FILE_NAME, find_weights, read_header

from . import enhance, spotting, table, table_detection
from .common import load_store

_CALIBRATION_SAMPLE_COUNT = 8
# By task: the suite that scores a model, and an inferencer that runs it.
_TASKS: dict[str, tuple[Callable, Callable]] = {
    'table': (table.run, lambda model: TableInferencer(model, cropped=True, reader=None)),
    'table-detection': (
        table_detection.run,
        lambda model: TableInferencer(detector=model, reader=None),
    ),
    'spotting': (spotting.run, SpotInferencer),
    'enhance': (enhance.run_binarize, lambda model: EnhanceInferencer('binarize', model)),
}
_CONVOLUTIONAL_GRAPHS = 'split', 'detect', 'encode', 'coarse'


def _record_calibration_inputs(task: str, directory: Path, store: Path) -> dict[str, list[dict]]:
    """Record each graph's inputs on some of a store's images."""
    feeds = defaultdict(list)
    settings = json.loads((directory / 'settings.json').read_bytes())
    get_function = OnnxBackend.get_function

    def get_recording_function(backend: OnnxBackend, name: str) -> Callable[..., list[np.ndarray]]:
        def record_and_call(*inputs: np.ndarray) -> list[np.ndarray]:
            if backend.settings == settings:
                feeds[name].append(
                    {key: inputs[n] for key, n in backend.input_indices[name].items()}
                )
            return get_function(backend, name)(*inputs)

        return record_and_call

    with patch.object(OnnxBackend, 'get_function', get_recording_function):
        _TASKS[task][1](directory)(
            [image[..., ::-1] for image in load_store(store, _CALIBRATION_SAMPLE_COUNT)[0]]
        )
    return feeds


def _find_feature_nodes(path: Path) -> list[str]:
    """Find the convolutions and the nodes between them. Box arithmetic stays in fp32."""
    names = []
    features: set[str] = set()
    for node in onnx.load(path).graph.node:
        is_connector = node.op_type in ('Relu', 'Add') and features.issuperset(node.input)
        if is_connector or node.op_type == 'Conv':
            names.append(node.name)
            features.update(node.output)
    return names


def run(args: argparse.Namespace) -> None:
    """Calibrates ``--model`` on the first store, and scores it both ways on the others."""
    weights = find_weights(model := args.model or 'split-merge')
    info = read_header(weights)
    archive = export_onnx_archive(load_exported_model(weights)[0])
    with tempfile.TemporaryDirectory() as parent:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(directory := Path(parent, 'int8'))
        (directory / HEADER_FILE_NAME).write_text(json.dumps(info))
        for name, feeds in _record_calibration_inputs(
            info['task'], directory, args.stores[0]
        ).items():
            if name in _CONVOLUTIONAL_GRAPHS:
                path = directory / f'{name}.onnx'
                quant_pre_process(path, path, skip_symbolic_shape=True)
                quantize_static(
                    path,
                    path,
                    SimpleNamespace(get_next=partial(next, iter(feeds), None)),
                    nodes_to_quantize=_find_feature_nodes(path),
                    per_channel=True,
                    reduce_range=True,  # Without VNNI, sums of full 8-bit products overflow.
                    activation_type=QuantType.QUInt8,
                )
        for item in (model, str(directory)):
            options = {'model': item, 'only': [item], 'stores': args.stores[1:]}
            _TASKS[info['task']][0](argparse.Namespace(**vars(args) | options))
