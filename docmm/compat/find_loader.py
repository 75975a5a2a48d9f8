"""mmengine and mmcv detect compiled mmcv with ``pkgutil.find_loader``, removed in Python 3.14."""

import importlib.util
import pkgutil
import sys
from importlib.abc import Loader
from types import SimpleNamespace

_CALLER_NAMES = ('mmengine.utils.dl_utils.misc', 'mmcv.utils.ext_loader')


def _find_loader(module_name: str) -> Loader | None:
    spec = importlib.util.find_spec(module_name)
    return spec.loader if spec else None


def apply_patch() -> None:
    """Give the imported callers a replacement. The standard library's module is not modified."""
    if hasattr(pkgutil, 'find_loader'):
        return
    for caller_name in _CALLER_NAMES:
        if caller := sys.modules.get(caller_name):
            vars(caller)['pkgutil'] = SimpleNamespace(find_loader=_find_loader)
