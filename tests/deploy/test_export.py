import shutil

import numpy as np
import pytest
from support import LGPMA_PAPER, LGPMA_TINY, ROOT, draw_grid, get_layout, run_python

from docmm.apis import TableInferencer
from docmm.cli import main
from docmm.deploy import onnx_cache
from docmm.deploy.export import export_onnx, export_weights, load_exported_model
from docmm.deploy.loading import load_torch_model
from docmm.deploy.table_models import DetectorModel, StructureModel
from docmm.engine.config import load_config
from docmm.errors import DecodeError, ModelError, UnsupportedFormatError
from docmm.processing.table.registry import TableInput
from docmm.weights.format import find_weights, read_weights, write_weights


def test_weights_are_stored_as_fp16_unless_they_overflow(tmp_path):
    arrays = {'small': np.float32([0.5]), 'large': np.float32([1e6]), 'count': np.array(3)}
    write_weights(tmp_path / 'weights', arrays, {})
    stored_arrays, _ = read_weights(tmp_path / 'weights')
    assert {name: (str(array.dtype), array.item()) for name, array in stored_arrays.items()} == {
        'small': ('float16', 0.5),
        'large': ('float32', 1e6),
        'count': ('int64', 3),
    }


def test_writing_non_finite_weights_raises_model_error(tmp_path):
    with pytest.raises(ModelError, match='not finite'):
        write_weights(tmp_path / 'weights', {'x': np.float32([np.nan])}, {})


def test_weights_with_newer_format_raise_unsupported_format_error(tmp_path):
    write_weights(tmp_path / 'weights', {'x': np.ones(1)}, {'version': 99})
    with pytest.raises(UnsupportedFormatError, match='newer docmm'):
        load_exported_model(tmp_path / 'weights')


@pytest.mark.parametrize(
    ('transform', 'message'),
    [
        ({'type': 'builtins.print'}, 'not a registered name'),
        ({'type': 'RandomResize', 'resize_type': 'builtins.dict'}, 'resize_type='),
        ({'type': 'mmocr.ConditionApply', 'condition': 'True'}, 'can run code'),
    ],
)
def test_weights_with_unsafe_pipeline_raise_model_error(tmp_path, transform, message):
    arrays, header = read_weights(find_weights('lgpma'))
    write_weights(tmp_path / 'weights', arrays, header | {'pipeline': [transform]})
    with pytest.raises(ModelError, match=message):
        load_exported_model(tmp_path / 'weights')


def test_weights_with_mismatched_config_raise_model_error(tmp_path):
    arrays, header = read_weights(find_weights('lgpma'))
    header['model']['backbone'] = {'type': 'docmm.ProjectionNet', 'context': 8}
    write_weights(tmp_path / 'weights', arrays, header)
    with pytest.raises(ModelError, match='does not match the model'):
        load_exported_model(tmp_path / 'weights')


def test_truncated_weights_raise_decode_error(tmp_path):
    (tmp_path / 'weights').write_bytes(find_weights('lgpma').read_bytes()[:-10])
    with pytest.raises(DecodeError, match='corrupt'):
        load_exported_model(tmp_path / 'weights')


def test_export_with_different_vocabulary_of_same_size_raises_model_error(tmp_path):
    directory = ROOT / 'tests/fixtures/format-1/formula'
    cfg = load_config(directory / 'config.py')
    cfg.model.symbols = cfg.model.symbols.replace('x', 'q')
    with pytest.raises(ModelError, match='such as tokens'):
        export_weights(cfg, str(directory / 'epoch_150.pth'), tmp_path / 'mine.safetensors')


def test_exported_weights_load_without_dictionary_file(tmp_path):
    cfg = load_config('docmm::spotting/roi_masking/spotter_tiny.py')
    dictionary_path = tmp_path / 'dictionary.txt'
    shutil.copy(cfg.model.text_head.dictionary, dictionary_path)
    cfg.model.text_head.dictionary = str(dictionary_path)
    export_weights(cfg, 'docmm://spotter', tmp_path / 'mine.safetensors')
    dictionary_path.unlink()
    model, _ = load_exported_model(tmp_path / 'mine.safetensors')
    _, pretrained_header = read_weights(find_weights('spotter'))
    assert model.settings['vocabulary'] == pretrained_header['vocabulary']


def load_onnx_and_torch_models(model_class, name):
    """The torch model runs the config's test pipeline and the module's `predict`."""
    onnx_model = model_class(name, 'cpu')
    torch_model = model_class(name, 'cpu')
    torch_model.backend = None
    torch_model.model, torch_model.pipeline = load_torch_model(name, model_class.task, 'cpu')
    return onnx_model, torch_model


@pytest.mark.parametrize('name', ['split-merge', 'lgpma'])
def test_onnx_structure_model_matches_torch(name):
    onnx_model, torch_model = load_onnx_and_torch_models(StructureModel, name)
    for image, _ in (draw_grid(), draw_grid([['a', 'bb']] * 12)):
        actual = onnx_model.predict(TableInput(np.array(image)), [])
        expected = torch_model.predict(TableInput(np.array(image)), [])
        assert actual.cells
        assert get_layout(actual) == get_layout(expected)
        np.testing.assert_allclose(
            [cell.bbox for cell in actual.cells], [cell.bbox for cell in expected.cells], atol=0.1
        )


def test_onnx_detector_matches_mmdet():
    page = np.pad(draw_grid()[0], ((300, 500), (60, 200), (0, 0)), constant_values=255)
    onnx_model, torch_model = load_onnx_and_torch_models(DetectorModel, 'table-detector')
    actual = onnx_model(page)
    expected = torch_model(page)
    assert len(expected.boxes) == 1
    assert actual.input_long_side == expected.input_long_side
    np.testing.assert_allclose(actual.boxes[actual.scores > 0], expected.boxes, atol=0.1)


def test_corrupt_onnx_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv('DOCMM_CACHE', str(tmp_path))
    image = np.array(draw_grid()[0])
    expected = StructureModel('split-merge', 'cpu').predict(TableInput(image), [])
    (cache_path,) = tmp_path.iterdir()
    cache_path.write_bytes(cache_path.read_bytes()[:1000])
    assert StructureModel('split-merge', 'cpu').predict(TableInput(image), []) == expected
    assert cache_path.stat().st_size > 1000


@pytest.mark.parametrize(
    ('file_name', 'changes_key'),
    [
        ('mine.safetensors', True),
        ('models/layers/attention.py', True),
        ('weights/migrations.py', True),
        ('deploy/onnx_export.py', True),
        ('models/extraction/losses.py', False),
        ('processing/table/predictor.py', False),
    ],
)
def test_onnx_cache_key_depends_only_on_export_inputs(
    tmp_path, monkeypatch, file_name, changes_key
):
    monkeypatch.setattr(onnx_cache, '_PACKAGE_DIRECTORY', tmp_path)
    weights_path = tmp_path / 'mine.safetensors'
    weights_path.touch()
    original_key = onnx_cache._compute_cache_key(weights_path)
    (tmp_path / file_name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file_name).write_text('modified')
    assert (onnx_cache._compute_cache_key(weights_path) != original_key) == changes_key


def test_onnx_export_runs_without_torch(tmp_path):
    output_directory = str(tmp_path / 'mine')
    command = ['export', str(LGPMA_TINY), 'docmm://lgpma', '--format', 'onnx']
    command += ['--out', output_directory]
    assert main(command) == 0
    assert main(['models', output_directory]) == 0
    with pytest.raises(SystemExit, match='already exists'):
        main(command)
    image, _ = draw_grid()
    image.save(tmp_path / 'a.png')
    script = (
        'import sys; from docmm.apis import TableInferencer\n'
        '(page,) = TableInferencer("mine", cropped=True, reader=None).run("a.png")\n'
        'print(page.content[0].to_html(), "torch" in sys.modules)'
    )
    (page,) = TableInferencer('lgpma', cropped=True, reader=None).run(image)
    assert run_python('-c', script, cwd=tmp_path).strip() == f'{page.content[0].to_html()} False'


def test_onnx_export_with_resize_pipeline_matches_weights_file(tmp_path):
    pipeline = load_config(LGPMA_PAPER).test_pipeline
    # Adapt the paper's pipeline to the input that the tiny model was trained on.
    pipeline[0].to_grayscale = True
    pipeline[1].bounds = (90, 300)
    cfg = load_config(LGPMA_TINY)
    cfg.test_dataloader.dataset.pipeline = pipeline
    export_onnx(cfg, 'docmm://lgpma', tmp_path / 'mine')
    export_weights(cfg, 'docmm://lgpma', tmp_path / 'mine.safetensors')
    image = 255 - np.array(draw_grid()[0])
    actual = StructureModel(tmp_path / 'mine', 'cpu').predict(TableInput(image), [])
    expected = StructureModel(tmp_path / 'mine.safetensors', 'cpu').predict(TableInput(image), [])
    assert actual.cells
    assert get_layout(actual) == get_layout(expected)
