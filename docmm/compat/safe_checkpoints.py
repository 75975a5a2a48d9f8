"""mmengine loads checkpoints with the defaults of ``torch.load``, which reject its own checkpoints.

The patch loads them with an allowlist: tensors, built-in containers, NumPy arrays and mmengine's
log buffers.
"""

import pickle
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import IO, Any, override
from unittest import mock

import numpy as np
import torch

from docmm.errors import DecodeError, ModelError

_NUMPY_TYPE_CODES = '?bhilqBHILQefdU'
_TAR_MAGIC_OFFSET = 257
_LEGACY_HEADER_BYTES = 512


def _get_buffer_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Replace ``getattr``, through which a ``HistoryBuffer`` pickles its four statistics."""
    from mmengine.logging import HistoryBuffer

    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise pickle.UnpicklingError(f'GLOBAL getattr({name!r}) is not allowed')
    return getattr(HistoryBuffer, name)


def _get_allowed_globals() -> dict[str, Any]:
    """Get the globals that are allowed in addition to torch's, by pickled name."""
    from mmengine.logging import HistoryBuffer

    allowed_globals = {
        'builtins.getattr': _get_buffer_statistic,
        'mmengine.logging.history_buffer.HistoryBuffer': HistoryBuffer,
        'numpy.dtype': np.dtype,
        'numpy.ndarray': np.ndarray,
    }
    for package in ('numpy.core', 'numpy._core'):  # The names in NumPy 1 and NumPy 2.
        allowed_globals[f'{package}.multiarray._reconstruct'] = np.empty(0).__reduce__()[0]
        allowed_globals[f'{package}.multiarray.scalar'] = np.float64(0).__reduce__()[0]
    return allowed_globals


class _LegacyUnpickler(pickle.Unpickler):
    """The allowlist for torch's non-zip format, in which OpenMMLab publishes its checkpoints.

    torch 2.16 rejects that format under ``weights_only``.
    """

    @override
    def find_class(self, module: str, name: str) -> Any:
        qualified_name = f'{module}.{name}'.replace('__builtin__.', 'builtins.')
        allowed_globals = _get_allowed_globals() | {
            '_codecs.encode': str.encode,
            'builtins.bytes': bytes,
            'builtins.set': set,
            'collections.Counter': Counter,
            'collections.OrderedDict': OrderedDict,
            'torch.Size': torch.Size,
            'torch._utils._rebuild_parameter': torch._utils._rebuild_parameter,
            'torch._utils._rebuild_tensor': torch._utils._rebuild_tensor,
            'torch._utils._rebuild_tensor_v2': torch._utils._rebuild_tensor_v2,
        }
        if qualified_name not in allowed_globals:
            raise pickle.UnpicklingError(f'GLOBAL {qualified_name} is not allowed')
        return allowed_globals[qualified_name]


_LEGACY_PICKLE_MODULE = SimpleNamespace(
    __name__=__name__,
    Unpickler=_LegacyUnpickler,
    load=lambda stream, **options: _LegacyUnpickler(stream, **options).load(),
)


def _has_legacy_signature(stream: IO[bytes]) -> bool:
    """Check for torch's pickled magic number, or for the tar archive that preceded that format.

    Other files must not reach the unpickler: read as opcodes, even text can allocate gigabytes.
    """
    position = stream.tell()
    header = stream.read(_LEGACY_HEADER_BYTES)
    stream.seek(position)
    magic_number = torch.serialization.MAGIC_NUMBER
    protocols = range(pickle.HIGHEST_PROTOCOL + 1)
    signatures = tuple(pickle.dumps(magic_number, protocol) for protocol in protocols)
    return header.startswith(signatures) or header.startswith(b'ustar', _TAR_MAGIC_OFFSET)


def _is_device_error(error: Exception) -> bool:
    """Check whether an error of ``torch.load`` concerns the target device, and not the file."""
    is_unavailable = str(error).startswith('Attempting to deserialize object on')
    return is_unavailable or isinstance(error, torch.OutOfMemoryError)


@contextmanager
def _translate_load_errors(filename: str) -> Iterator[None]:
    """Replace the errors of deserialization. torch's messages advise an unrestricted load."""
    try:
        yield
    except Exception as error:  # Corrupt data can raise almost any type, including OSError.
        if _is_device_error(error):
            raise
        if match := re.search(r'GLOBAL (\S+)', str(error)):
            raise ModelError(
                f'{filename}: the checkpoint refers to {match[1]}, which is not on the allowlist'
            ) from None
        raise DecodeError(
            f'{filename}: the file is truncated, corrupt or not a PyTorch checkpoint'
        ) from None


@contextmanager
def _restrict_torch_load(filename: str) -> Iterator[None]:
    """Patch ``torch.load``, which mmengine calls from its loaders for files, URLs and buckets."""
    upstream_load = torch.load

    def load_stream(stream: IO[bytes], map_location: Any) -> Any:
        if torch.serialization._is_zipfile(stream):
            named_globals = [(value, name) for name, value in _get_allowed_globals().items()]
            dtype_classes = [type(np.dtype(code)) for code in _NUMPY_TYPE_CODES]
            with torch.serialization.safe_globals([*named_globals, *dtype_classes, bytes]):
                return upstream_load(stream, map_location, weights_only=True)
        if not _has_legacy_signature(stream):
            raise pickle.UnpicklingError('unknown file signature')
        return upstream_load(stream, map_location, pickle_module=_LEGACY_PICKLE_MODULE)

    def load_file(file: str | IO[bytes], map_location: Any = None, **_: Any) -> Any:
        with (
            torch.serialization._open_file_like(file, 'rb') as stream,
            _translate_load_errors(filename),
        ):
            return load_stream(stream, map_location)

    with mock.patch.object(torch, 'load', load_file):
        yield


def apply_patch() -> None:
    """Restrict ``CheckpointLoader.load_checkpoint`` to the allowlist.

    It then raises ``ModelError`` for any other global, and ``DecodeError`` for an unreadable file.
    """
    from mmengine.runner import CheckpointLoader

    upstream_load = CheckpointLoader.load_checkpoint

    def load_checkpoint(filename: str, *args: Any, **kwargs: Any) -> Any:
        with _restrict_torch_load(filename):
            checkpoint = upstream_load(filename, *args, **kwargs)
        if isinstance(checkpoint, dict) and isinstance(checkpoint.get('meta'), dict):
            checkpoint['meta'].pop('config', None)  # `Runner.resume` would execute it.
        return checkpoint

    CheckpointLoader.load_checkpoint = staticmethod(load_checkpoint)
