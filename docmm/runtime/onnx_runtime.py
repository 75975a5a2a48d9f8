"""The inference backend for ONNX Runtime on the CPU."""

import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, override

import numpy as np
import onnxruntime

from .backend import InferenceBackend
from .threads import get_cpu_count, get_requested_thread_count

_MAX_DEFAULT_THREADS = 8


def _create_session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    max_threads = get_requested_thread_count() or _MAX_DEFAULT_THREADS
    options.intra_op_num_threads = min(get_cpu_count(), max_threads)
    options.log_severity_level = 3  # errors only
    # Threads that spin between runs would compete with pre- and postprocessing for the cores.
    options.add_session_config_entry('session.force_spinning_stop', '1')
    options.enable_mem_pattern = False  # A memory plan is valid for only one input shape.
    return options


class OnnxBackend(InferenceBackend):
    """Runs exported graphs without importing torch.

    Args:
        source: An archive from :func:`docmm.deploy.onnx_export.export_onnx_archive`, or the
            directory into which one was extracted.

    Attributes:
        sessions: The session of each graph, by graph name.
        used: For each graph, the argument index of each ONNX input, by input name. The exporter
            omits the inputs that a graph does not use.
    """

    def __init__(self, source: bytes | Path) -> None:
        options = _create_session_options()
        directory = source if isinstance(source, Path) else zipfile.Path(io.BytesIO(source))
        self._settings = json.loads((directory / 'settings.json').read_bytes())
        self.sessions = {
            name: onnxruntime.InferenceSession(
                (directory / f'{name}.onnx').read_bytes(), options, ['CPUExecutionProvider']
            )
            for name in self.settings['graphs']
        }
        self.input_indices = {
            name: {node.name: int(node.name.removeprefix('input')) for node in session.get_inputs()}
            for name, session in self.sessions.items()
        }

    @property
    @override
    def settings(self) -> dict[str, Any]:
        return self._settings

    @override
    def get_function(self, name: str) -> Callable[..., list[np.ndarray]]:
        session = self.sessions[name]
        input_indices = self.input_indices[name]

        def run_graph(*inputs: np.ndarray) -> list[np.ndarray]:
            return session.run(None, {key: inputs[index] for key, index in input_indices.items()})

        return run_graph
