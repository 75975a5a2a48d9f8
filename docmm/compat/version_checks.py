"""mmdet 3.3 asserts ``mmcv<2.2`` on import, and mmocr 1.0.1 also asserts ``mmdet<3.2``.

The newer releases work together. For the tested combinations, the assertions see the newest
versions that they accept. Any other combination that they reject gets an error with the remedy.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.metadata import version
from unittest import mock

# As (mmcv, mmdet) release series.
_TESTED_COMBINATIONS = {('2.1', '3.3'), ('2.2', '3.3')}
# By importing package: the version that each dependency reports during that import.
_ACCEPTED_VERSIONS = {'mmdet': {'mmcv': '2.1.0'}, 'mmocr': {'mmcv': '2.1.0', 'mmdet': '3.1.0'}}


def _get_release_series(full_version: str) -> str:
    return '.'.join(full_version.split('.')[:2])


@contextmanager
def wrap_import(package_name: str) -> Iterator[None]:
    """Relax the version assertions in the ``__init__`` of ``mmdet`` or ``mmocr``.

    Args:
        package_name: The package that is being imported.

    Raises:
        ImportError: The installed versions are untested, and the package rejects them.
    """
    mmcv_version = import_module('mmcv').__version__
    mmdet_version = version('mmdet')
    combination = (_get_release_series(mmcv_version), _get_release_series(mmdet_version))
    with ExitStack() as stack:
        if combination in _TESTED_COMBINATIONS:
            accepted_versions = _ACCEPTED_VERSIONS[package_name]
            # Import all of them first: mmdet's own import must see mmcv's real version.
            modules = {name: import_module(name) for name in accepted_versions}
            for name, module in modules.items():
                stack.enter_context(
                    mock.patch.object(module, '__version__', accepted_versions[name])
                )
        try:
            yield
        except AssertionError as error:
            raise ImportError(
                f'{package_name} rejects the installed versions (mmcv {mmcv_version}, mmdet '
                f'{mmdet_version}). docmm is tested with mmcv 2.1 or 2.2: install one of those, '
                'then run `pip install mmengine==0.10.7 mmdet==3.3.0 mmocr==1.0.1`'
            ) from error
