from support import run_python


def test_importing_docmm_defers_torch_and_patches_later_imports():
    run_python(
        '-c',
        'import sys, docmm, docmm.cli, docmm.apis\n'
        'assert not {"torch", "mmengine"} & set(sys.modules)\n'
        'import mmocr.models, mmocr.datasets',
    )


def test_importing_docmm_patches_earlier_imports():
    run_python(
        '-c', 'import mmcv, mmengine.runner; import docmm; import mmocr.models, mmocr.datasets'
    )
