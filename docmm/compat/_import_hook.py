"""Import hooks that apply a patch when its upstream module is imported, and no earlier."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType

# By upstream module name: the names of the patch modules that wait for its import.
_during_import: dict[str, list[str]] = {}
_after_import: dict[str, list[str]] = {}


class _PatchingFinder:
    """Delegates to the other finders, and wraps the execution of the module that they find."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _during_import and name not in _after_import:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self)
        specs = (finder.find_spec(name, path, target) for finder in finders)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        exec_module = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            with ExitStack() as stack:
                for patch_name in _during_import.get(module.__name__, ()):
                    stack.enter_context(importlib.import_module(patch_name).wrap_import(name))
                exec_module(module)
            for patch_name in _after_import.pop(module.__name__, ()):
                importlib.import_module(patch_name).apply_patch()

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


_finder = _PatchingFinder()


def _install_finder() -> None:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def patch_after_import(upstream_name: str, patch_name: str) -> None:
    """Call ``apply_patch()`` of a patch module once an upstream module has been imported.

    Args:
        upstream_name: The module to wait for. If it is already imported, the call is immediate.
        patch_name: The patch module.
    """
    if upstream_name in sys.modules:
        importlib.import_module(patch_name).apply_patch()
        return
    _after_import.setdefault(upstream_name, []).append(patch_name)
    _install_finder()


def patch_during_import(upstream_name: str, patch_name: str) -> None:
    """Execute an upstream module inside the context manager ``wrap_import`` of a patch module.

    Args:
        upstream_name: The module whose execution is wrapped. ``wrap_import`` receives this name.
        patch_name: The patch module.
    """
    _during_import.setdefault(upstream_name, []).append(patch_name)
    _install_finder()
