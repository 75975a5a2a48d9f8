"""The cache of ONNX graphs exported from weights files."""

import hashlib
import os
import zipfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

import docmm
from docmm.io.files import write_atomically
from docmm.runtime.onnx_runtime import OnnxBackend

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The code that determines the graphs and settings of a weights file: it upgrades the stored config,
# builds the model and traces it. Pre- and postprocessing run outside the graphs.
_SOURCE_PATTERNS = ('weights/migrations.py', 'models/**/*.py', 'deploy/onnx_export.py')
# The modules of `models` that an export does not depend on.
_EXCLUDED_FILE_NAMES = {'losses.py', 'targets.py', 'registration.py', 'state_dict.py'}


def _compute_cache_key(weights_path: Path) -> str:
    digest = hashlib.sha256(weights_path.read_bytes())
    # The version covers the few constants that models import from other packages.
    digest.update(docmm.__version__.encode())
    for pattern in _SOURCE_PATTERNS:
        for source_path in sorted(_PACKAGE_DIRECTORY.glob(pattern)):
            if source_path.name not in _EXCLUDED_FILE_NAMES:
                digest.update(source_path.read_bytes())
    return digest.hexdigest()[:24]


def load_cached_onnx(weights_path: Path) -> OnnxBackend:
    """Load a weights file on ONNX Runtime. A missing or corrupt cache entry is exported with torch.

    The cache is in ``$DOCMM_CACHE``, or else in the user's cache directory.

    Args:
        weights_path: A ``.safetensors`` file.

    Returns:
        The backend that runs the model's graphs.
    """
    cache_directory = Path(os.environ.get('DOCMM_CACHE') or user_cache_path('docmm'))
    cache_path = cache_directory / f'{weights_path.stem}-{_compute_cache_key(weights_path)}.zip'
    with suppress(OSError, zipfile.BadZipFile):
        return OnnxBackend(cache_path.read_bytes())
    from .export import load_exported_model
    from .onnx_export import export_onnx_archive

    model, _ = load_exported_model(weights_path)
    archive = export_onnx_archive(model)
    with suppress(OSError):  # If the cache is not writable, the next run exports again.
        write_atomically(cache_path, archive)
    return OnnxBackend(archive)
