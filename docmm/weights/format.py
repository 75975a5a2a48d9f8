"""Exported weights: fp16 safetensors whose header describes the model. torch is not imported."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from docmm.errors import DecodeError, ModelError, NotFoundError, UnsupportedFormatError
from docmm.io.files import write_atomically

from .migrations import upgrade_format_1

FORMAT_VERSION = 2
SCHEME = 'docmm://'
HEADER_FILE_NAME = 'docmm.json'
"""The name of the header file in the directory of an ONNX export."""

_METADATA_KEY = 'docmm'


def list_pretrained_models() -> dict[str, Path]:
    """List the weights files in the package.

    Returns:
        Their paths by model name, in alphabetical order.
    """
    return {path.stem: path for path in sorted(Path(__file__).parent.glob('*.safetensors'))}


def find_weights(name: str | Path) -> Path:
    """Resolve a model name or path.

    Args:
        name: ``docmm://NAME`` or ``NAME`` for a pretrained model, or the path of an export.

    Returns:
        A weights file, or the directory of an ONNX export.

    Raises:
        NotFoundError: There is no such model or export.
    """
    pretrained_paths = list_pretrained_models()
    path = pretrained_paths.get(str(name).removeprefix(SCHEME), Path(name).expanduser())
    if not (path.is_file() or (path / HEADER_FILE_NAME).is_file()):
        raise NotFoundError(
            f'{name}: no such file or pretrained model; '
            f'the pretrained models are {", ".join(pretrained_paths)}'
        )
    return path


def _can_cast_to_fp16(array: np.ndarray) -> bool:
    return array.dtype.kind == 'f' and np.abs(array).max(initial=0) <= np.finfo(np.float16).max


def write_weights(path: Path, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> None:
    """Write a weights file atomically.

    Args:
        path: The output file.
        arrays: The tensors, by name. A floating-point one is stored as fp16 unless it overflows.
        header: JSON-serializable entries, as :func:`read_header` returns. ``version`` is optional.

    Raises:
        ModelError: An array has a non-finite value.
    """
    stored_arrays = {}
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise ModelError(f'the tensor {name} is not finite: training has diverged')
        dtype = np.float16 if _can_cast_to_fp16(array) else array.dtype
        stored_arrays[name] = array.astype(dtype, order='C')
    metadata = {_METADATA_KEY: json.dumps({'version': FORMAT_VERSION, **header})}
    write_atomically(path, safetensors.numpy.save(stored_arrays, metadata))


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, KeyError, TypeError, UnicodeError, json.JSONDecodeError):
        raise DecodeError(f'{path}: the file is corrupt, or is not a docmm export') from None


def read_header(path: Path) -> dict[str, Any]:
    """Read the header of an export, with its names upgraded to the current format.

    Args:
        path: A weights file, or the directory of an ONNX export.

    Returns:
        ``version`` (as stored), ``task``, ``model``, ``pipeline``, ``vocabulary`` and ``card``.

    Raises:
        DecodeError: The header is missing or corrupt.
        UnsupportedFormatError: The format version is newer than ``FORMAT_VERSION``.
    """
    with _translate_read_errors(path):
        if path.is_dir():
            header = json.loads((path / HEADER_FILE_NAME).read_bytes())
        else:
            with safe_open(path, 'np') as file:
                header = json.loads(file.metadata()[_METADATA_KEY])
        if header['version'] > FORMAT_VERSION:
            raise UnsupportedFormatError(
                f'{path}: weights format {header["version"]} requires a newer docmm; '
                f'this release reads formats up to {FORMAT_VERSION}'
            )
        if header['version'] == 1:
            upgrade_format_1(header)
    return header


def read_weights(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Read a weights file, with its names upgraded to the current format.

    Args:
        path: A ``.safetensors`` file.

    Returns:
        The arrays by tensor name, and the header as :func:`read_header` returns it.

    Raises:
        DecodeError: The file is corrupt.
        UnsupportedFormatError: ``path`` is an ONNX export, or its format version is too new.
    """
    if path.is_dir():
        raise UnsupportedFormatError(
            f'{path}: an ONNX export cannot be loaded on torch; export the model as safetensors'
        )
    header = read_header(path)
    with _translate_read_errors(path):
        arrays = safetensors.numpy.load_file(path)
    if header['version'] == 1:
        upgrade_format_1({'state_dict': arrays})
    return arrays, header
