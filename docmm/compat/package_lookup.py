"""``mmdet::`` and ``mmocr::`` config bases require pkg_resources, which setuptools removed."""

import importlib.util
import sys
from pathlib import Path

# The modules of mmengine that define or import the two replaced functions.
_CALLER_NAMES = ('utils', 'utils.package_utils', 'config.config', 'hub.hub', 'infer.infer')


def _find_package_directory(package: str) -> Path | None:
    from mmengine.config.utils import MODULE2PACKAGE

    module_names = {distribution: module for module, distribution in MODULE2PACKAGE.items()}
    spec = importlib.util.find_spec(module_names.get(package, package))
    return Path(spec.origin).parent if spec and spec.origin else None


def is_installed(package: str) -> bool:
    """Check for a package without importing it.

    Args:
        package: A module name, or the name of an OpenMMLab distribution.

    Returns:
        Whether it is installed.
    """
    return _find_package_directory(package) is not None


def get_installed_path(package: str) -> str:
    """Locate a package without importing it.

    Args:
        package: A module name, or the name of an OpenMMLab distribution.

    Returns:
        The directory that contains its ``__init__.py``.

    Raises:
        ModuleNotFoundError: It is not installed.
    """
    directory = _find_package_directory(package)
    if directory is None:
        raise ModuleNotFoundError(f'{package} is not installed')
    return str(directory)


def apply_patch() -> None:
    """Replace mmengine's two lookup functions, unless pkg_resources is installed."""
    if importlib.util.find_spec('pkg_resources') is not None:
        return
    for caller_name in _CALLER_NAMES:
        module = sys.modules.get(f'mmengine.{caller_name}')
        for function in (is_installed, get_installed_path):
            if hasattr(module, function.__name__):
                setattr(module, function.__name__, function)
