"""What a release wrote must open in every later one.

Each directory of `fixtures/format-N` has a store, a checkpoint, a weights file and an ONNX export
of one small model, and the results that the release of that format got from them. Only its
`config.py` may ever change.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from mmengine.runner import CheckpointLoader
from PIL import Image
from support import ROOT

from docmm import apis
from docmm.cli import launch, main
from docmm.datasets.store import Store

FIXTURES = sorted(ROOT.glob('tests/fixtures/format-*/*'))
# The word recognizer has no inferencer, and its store has mmocr's format.
INFERENCE_FIXTURES = [path for path in FIXTURES if path.name != 'word-recognizer']
INFERENCER_FACTORIES = {
    'table': lambda weights: apis.TableInferencer(weights, cropped=True, reader=None),
    'table-detection': lambda weights: apis.TableInferencer(detector=weights, reader=None),
    'spotting': apis.SpotInferencer,
    'formula': apis.FormulaInferencer,
    'extraction': apis.ExtractInferencer,
}


def get_fixture_id(path):
    return f'{path.parent.name}-{path.name}'


def copy_fixture(directory):
    """Copy a fixture to the working directory, and return its expected results."""
    shutil.copytree(directory, '.', dirs_exist_ok=True)
    return json.loads(Path('expected.json').read_text())


def assert_contains(actual, expected, tolerance=0.01):
    """Compare JSON values. `actual` may have more keys, since results gain fields.

    Coordinates may differ by a pixel, since a weights file is fp16 and an ONNX export is fp32.
    """
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, 1 if key in ('bbox', 'polygon') else 0.01)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item, tolerance)
    else:
        assert actual == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize('weights', ['weights.safetensors', 'onnx'])
@pytest.mark.parametrize('directory', INFERENCE_FIXTURES, ids=get_fixture_id)
def test_stored_model_reproduces_predictions(directory, weights, isolated_runner):
    expected = copy_fixture(directory)
    assert main(['data', 'check', 'store']) == 0
    store = Store('store')
    assert len(store) == 2
    if store.task == 'enhance':
        for index, sample in enumerate(store):
            (page,) = apis.EnhanceInferencer(sample.label['mode'], weights).run(sample.image)
            with Image.open(f'expected-{index}.png') as expected_image:
                difference = np.array(page.content, float) - np.array(expected_image, float)
            assert np.abs(difference).mean() < 0.002
        return
    results = INFERENCER_FACTORIES[store.task](weights)([sample.image for sample in store])
    assert_contains([result['pages'][0] for result in results['predictions']], expected['pages'])


def get_optimizer_steps(checkpoint_path):
    optimizer = CheckpointLoader.load_checkpoint(str(checkpoint_path), 'cpu')['optimizer']
    return {int(state['step']) for state in optimizer['state'].values()}


@pytest.mark.parametrize('directory', FIXTURES, ids=get_fixture_id)
def test_stored_checkpoint_resumes_and_keeps_metrics(directory, isolated_runner):
    expected = copy_fixture(directory)
    (checkpoint_path,) = Path().glob('*.pth')
    unit, step_count = checkpoint_path.stem.split('_')
    next_step = int(step_count) + 1
    assert_contains(launch.run_testing(['config.py', str(checkpoint_path)]), expected['metrics'])

    Path('last_checkpoint').write_text(str(checkpoint_path))
    options = [f'train_cfg.max_{unit}s={next_step}', 'train_cfg.val_begin=1000']
    launch.run_training(['config.py', '--resume', '--work-dir', '.', '--cfg-options', *options])
    resumed_path = f'{unit}_{next_step}.pth'
    assert get_optimizer_steps(resumed_path) == {next_step}
    assert launch.run_testing(['config.py', resumed_path]) == pytest.approx(
        expected['metrics'], rel=0.05
    )


def test_checkpoint_written_with_numpy_1_opens(isolated_runner):
    copy_fixture(ROOT / 'tests/fixtures/format-1/formula')
    assert b'numpy.core.multiarray' in Path('numpy-1/epoch_150.pth').read_bytes()
    assert launch.run_testing(['config.py', 'numpy-1/epoch_150.pth'])['formula/exact'] == 1
