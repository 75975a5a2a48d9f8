import importlib
import sys

import mmcv
import pytest

from docmm.compat import version_checks


@pytest.fixture
def import_with_versions(monkeypatch):
    """Reimports mmdet and mmocr, as if the given versions were installed."""

    def import_packages(mmcv_version, mmdet_version):
        monkeypatch.setattr(mmcv, '__version__', mmcv_version)
        monkeypatch.setattr('mmdet.version.__version__', mmdet_version)
        monkeypatch.setattr(version_checks, 'version', lambda name: mmdet_version)
        for name in ('mmdet', 'mmocr'):
            importlib.import_module(name)
            monkeypatch.delitem(sys.modules, name)
        importlib.import_module('mmocr')
        return mmcv.__version__, sys.modules['mmdet'].__version__

    for name in ('mmdet', 'mmocr'):
        importlib.import_module(name)
    return import_packages


@pytest.mark.parametrize('versions', [('2.1.0', '3.3.0'), ('2.2.0', '3.3.0'), ('2.0.1', '3.1.0')])
def test_accepted_versions_import_and_are_restored(import_with_versions, versions):
    assert import_with_versions(*versions) == versions


@pytest.mark.parametrize('versions', [('2.3.0', '3.3.0'), ('2.1.0', '3.2.0'), ('2.2.0', '3.4.0')])
def test_untested_versions_raise_error_with_remedy(import_with_versions, versions):
    with pytest.raises(ImportError, match=rf'mmcv {versions[0]}.*pip install .*mmdet==3\.3\.0'):
        import_with_versions(*versions)
