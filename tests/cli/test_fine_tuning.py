"""Runs each task's fine-tuning guide, with the commands and the config that the docs show."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from mmengine.runner import CheckpointLoader
from PIL import Image, ImageFilter
from support import ROOT, draw_grid, get_text_rows

from docmm.apis import TableInferencer
from docmm.cli import main
from docmm.engine.config import load_config
from docmm.weights.format import find_weights, read_weights

TEXTS = [['Item', 'Price'], ['Tea', '4.50']]


def write_user_data():
    """Write one set of images and labels that serves all tasks."""
    image, words = draw_grid(TEXTS, size=14, width=5)
    word_labels = [{'bbox': word.bbox, 'text': word.text} for word in words]
    label = {
        'cells': [
            word | {'row': index // 2, 'column': index % 2}
            for index, word in enumerate(word_labels)
        ],
        'words': word_labels,
        'latex': r'a \vdash b',
        'fields': {'total': '4.50', 'items': [{'name': 'Tea', 'price': '4.50'}]},
    }
    for directory in ('sharp', 'blurred'):
        Path(directory).mkdir()
    with Path('labels.jsonl').open('w') as stream:
        for index in range(6):
            image.save(f'sharp/{index}.png')
            image.filter(ImageFilter.GaussianBlur(1)).save(f'blurred/{index}.png')
            print(json.dumps({'image': f'sharp/{index}.png'} | label), file=stream)
    image.save('scan.png')
    latin_dictionary = (ROOT / 'configs/spotting/_base_/latin.txt').read_text('utf-8')
    Path('vietnamese.txt').write_text(f'{latin_dictionary}ổ\nộ\n', 'utf-8')


def read_guide(page_name):
    """Return the config and the commands of a page's guide, limited to one epoch or iteration."""
    text = (ROOT / f'docs/{page_name}.md').read_text('utf-8').partition('\n## Training\n')[2]
    text = re.sub(r'(max_epochs=|max_iters=|epoch_|iter_)\d+', r'\g<1>1', text)
    (config,) = re.findall(r'```python\n(.*?)```', text, re.DOTALL)
    return config, [shlex.split(line)[1:] for line in re.findall(r'(?m)^docmm .*', text)]


def assert_export_has_fine_tuned_weights():
    exported, _ = read_weights(Path('mine.safetensors'))
    pretrained, _ = read_weights(find_weights(load_config('mine.py').load_from))
    checkpoint_path = Path('work_dirs/mine/last_checkpoint').read_text()
    trained = CheckpointLoader.load_checkpoint(checkpoint_path, 'cpu')['state_dict']
    for name, array in exported.items():
        np.testing.assert_allclose(array, trained[name], rtol=1e-3, atol=1e-6, err_msg=name)
    differences = [
        np.abs(array.astype(float) - pretrained[name]).mean()
        for name, array in exported.items()
        if array.ndim > 1 and array.shape == pretrained[name].shape
    ]
    # The weights have changed, but are much closer to the pretrained ones than random ones are.
    assert max(differences) > 0
    assert np.median(differences) < 0.005


def read_result_page():
    result = json.loads(Path('results/scan.json').read_bytes())
    assert result['model'] == 'mine.safetensors'
    (page,) = result['pages']
    return page


def read_vocabulary():
    _, header = read_weights(Path('mine.safetensors'))
    return header['vocabulary']


def assert_table_result():
    assert 'tables' in read_result_page()
    # The scan is a cropped table, in which the documented command's detector finds none.
    (page,) = TableInferencer('mine.safetensors', cropped=True).run('scan.png')
    (table,) = page.content
    assert get_text_rows(table.to_dict()['cells']) == TEXTS


def assert_spotting_result():
    assert 'ổ' in read_vocabulary()
    assert 'words' in read_result_page()


def assert_enhance_result():
    with Image.open('results/scan.png') as result, Image.open('scan.png') as scan:
        assert result.size == scan.size
        difference = np.array(result.convert('L'), float) - np.array(scan.convert('L'), float)
    assert np.abs(difference).mean() < 20


def assert_formula_result():
    assert r'\vdash' in read_vocabulary()
    assert read_result_page()['latex']


def assert_extraction_result():
    assert set(read_result_page()['fields']) == {'total', 'items'}


RESULT_ASSERTIONS = {
    'tables': assert_table_result,
    'spotting': assert_spotting_result,
    'enhance': assert_enhance_result,
    'formulas': assert_formula_result,
    'extraction': assert_extraction_result,
}


@pytest.mark.parametrize('page_name', RESULT_ASSERTIONS)
def test_documented_commands_produce_fine_tuned_model(page_name, isolated_runner):
    write_user_data()
    config, commands = read_guide(page_name)
    assert len(config.splitlines()) <= 10
    assert [command[0] for command in commands[:5]] == ['data', 'data', 'train', 'test', 'export']
    Path('mine.py').write_text(config)
    for command in commands:
        assert main(command) == 0, command
    assert [path.stem for path in Path('results').glob('[!.]*')] == ['scan']
    assert_export_has_fine_tuned_weights()
    RESULT_ASSERTIONS[page_name]()
