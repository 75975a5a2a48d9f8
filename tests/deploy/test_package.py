"""The pretrained models, the model index and the wheel."""

import shutil
import sys
import zipfile

import pytest
import yaml
from support import CONFIGS, LGPMA_TINY, ROOT, run_python

from docmm.cli import launch, main
from docmm.weights.format import list_pretrained_models, read_header

CARD_FIELDS = {'summary', 'training_data', 'license', 'metrics', 'limitations'}


def read_yaml(relative_path):
    return yaml.safe_load((ROOT / relative_path).read_text())


def test_every_pretrained_model_is_listed_and_has_card(capsys):
    assert main(['models']) == 0
    listed_names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert listed_names == list(list_pretrained_models())
    for path in list_pretrained_models().values():
        assert read_header(path)['card'].keys() >= CARD_FIELDS


def test_model_index_lists_every_config():
    metafile_paths = read_yaml('model-index.yml')['Import']
    models = [model for path in metafile_paths for model in read_yaml(path)['Models']]
    assert sorted(ROOT / model['Config'] for model in models) == CONFIGS


@pytest.mark.parametrize(('name', 'min_teds'), [('lgpma', 0.93), ('split-merge', 0.96)])
def test_pretrained_model_reaches_teds_on_real_tables(unpacked, tmp_path, name, min_teds):
    store_path = str(tmp_path / 'store')
    label_directory = str(unpacked('pubtables-1m', 'dev'))
    assert main(['data', 'convert', 'pubtables-1m', label_directory, '--out', store_path]) == 0
    (config_path,) = ROOT.glob(f'configs/table/*/{name}_tiny_*_pubtables.py')
    argv = [str(config_path), f'docmm://{name}', '--work-dir', str(tmp_path)]
    argv += ['--cfg-options', f'test_dataloader.dataset.ann_file={store_path}']
    assert launch.run_testing(argv)['table/teds_struct'] >= min_teds


def test_wheel_trains_without_source_checkout(stores, tmp_path):
    source_directory = tmp_path / 'source'
    site_directory = tmp_path / 'site'
    ignore = shutil.ignore_patterns('.*', 'data', 'work_dirs', 'build', '*.egg-info', '__pycache__')
    shutil.copytree(ROOT, source_directory, ignore=ignore)
    run_python('-m', 'pip', 'wheel', '--quiet', '--no-deps', '-w', tmp_path, source_directory)
    shutil.rmtree(source_directory)
    (wheel_path,) = tmp_path.glob('docmm-*-py3-none-any.whl')
    with zipfile.ZipFile(wheel_path) as archive:
        archive.extractall(site_directory)
    environment = {'PYTHONPATH': str(site_directory), 'PATH': sys.prefix, 'HOME': str(tmp_path)}
    (tmp_path / 'mine.py').write_text(f"""
_base_ = 'docmm::table/lgpma/{LGPMA_TINY.name}'
load_from = 'docmm://lgpma'
train_dataloader = val_dataloader = dict(dataset=dict(ann_file={str(stores['table'])!r}))
train_cfg = dict(max_epochs=1)
""")
    script_path = site_directory / 'docmm/.mim/tools/train.py'
    assert 'table/teds_struct' in run_python(script_path, 'mine.py', cwd=tmp_path, env=environment)
    output = run_python('-c', 'import docmm; print(docmm.__file__)', cwd=tmp_path, env=environment)
    assert str(site_directory) in output
