import json
import shutil

import numpy as np
import pytest
import torch
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from support import ROOT, TEXTS, draw_grid, get_text_rows

from docmm.apis import TableInferencer
from docmm.deploy.loading import load_backend, load_torch_model
from docmm.deploy.table_models import DetectorModel, StructureModel
from docmm.errors import LabelError, ModelError, OptionError
from docmm.io.pages import Page
from docmm.models.table.split_merge.model import SplitMerge
from docmm.processing.image_preprocessor import ImagePreprocessor
from docmm.processing.table import registry
from docmm.processing.table.registry import TableInput
from docmm.structures import Cell, Table, Word
from docmm.structures.labels import TableLabel
from docmm.weights.format import find_weights, read_header, read_weights, write_weights
from docmm.weights.migrations import upgrade_format_1

FIXTURES = ROOT / 'tests/fixtures/format-1'
IMAGE, WORDS = draw_grid()
CLASS_NAMES = ['table', 'table rotated']


def build_pipeline(pipeline):
    with DefaultScope.overwrite_default_scope('docmm'):
        return Compose(pipeline)


def copy_onnx_export(directory, **settings):
    """Copy the Split-Merge fixture's ONNX export, and update its settings."""
    shutil.copytree(FIXTURES / 'split-merge/onnx', directory)
    path = directory / 'settings.json'
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return directory


def copy_weights(name, path, model_keys, packing_keys=()):
    """Copy pretrained weights, and update the configs of the model and of the last transform."""
    arrays, header = read_weights(find_weights(name))
    header['model'].update(model_keys)
    header['pipeline'][-1].update(packing_keys)
    write_weights(path, arrays, header)
    return path


@pytest.fixture
def received_inputs(monkeypatch):
    """Register the postprocessor `fake`, which logs its input and returns one cell per word."""
    inputs = []

    def predict_structure(backend, network_input, warnings):
        inputs.append(network_input)
        words = network_input.words
        return Table(
            [Cell(index // 4, index % 4, bbox=word.bbox) for index, word in enumerate(words)]
        )

    registry.get_postprocessor('lgpma')  # Import the built-in ones before the registry is copied.
    monkeypatch.setattr(registry, '_POSTPROCESSORS', dict(registry._POSTPROCESSORS))
    registry.register_postprocessor('fake')(predict_structure)
    return inputs


@pytest.mark.parametrize(
    ('name', 'task', 'key', 'expected'),
    [
        ('lgpma', 'table', 'postprocessor', 'lgpma'),
        ('split-merge', 'table', 'postprocessor', 'split-merge'),
        ('table-detector', 'table-detection', 'class_names', CLASS_NAMES),
    ],
)
def test_format_1_header_and_settings_gain_key(name, task, key, expected):
    assert read_header(FIXTURES / name / 'weights.safetensors')['model'][key] == expected
    assert load_backend(FIXTURES / name / 'onnx', task, 'cpu').settings[key] == expected


def test_format_1_upgrade_enables_winograd_unless_key_exists():
    assert read_header(FIXTURES / 'lgpma/weights.safetensors')['model']['use_winograd'] is True
    header = {'model': {'type': 'docmm.LGPMA', 'use_winograd': False}}
    upgrade_format_1(header)
    assert header['model']['use_winograd'] is False


def test_unknown_postprocessor_raises_model_error(tmp_path):
    export = copy_onnx_export(tmp_path / 'onnx', postprocessor='os.path')
    with pytest.raises(ModelError, match=r"one of \['lgpma', 'split-merge'\], got 'os.path'"):
        StructureModel(export, 'cpu')


def test_duplicate_postprocessor_name_raises_key_error(received_inputs):
    with pytest.raises(KeyError, match='already registered'):
        registry.register_postprocessor('fake')(print)


def test_model_without_requires_words_receives_no_words(tmp_path, received_inputs):
    export = copy_onnx_export(tmp_path / 'onnx', postprocessor='fake')
    TableInferencer(export, cropped=True, reader=None, device='cpu').run(IMAGE, words=WORDS)
    assert [network_input.words for network_input in received_inputs] == [[]]


@pytest.mark.parametrize('source', ['user', 'text layer', 'ocr'])
def test_model_with_requires_words_receives_words_first(tmp_path, received_inputs, source):
    export = copy_onnx_export(tmp_path / 'onnx', postprocessor='fake', requires_words=True)
    texts = [text for row in TEXTS for text in row]
    line_counts = []

    def recognize_text(lines):
        line_counts.append(len(lines))
        return [(text, 1.0) for text in texts[: len(lines)]]

    cell_words = [
        Word.from_box((30 + 144 * column, 18 + 36 * row, 150 + 144 * column, 44 + 36 * row), text)
        for (row, column), text in zip(np.ndindex(5, 4), texts, strict=True)
    ]
    reader = recognize_text if source == 'ocr' else None
    inferencer = TableInferencer(export, cropped=True, reader=reader, device='cpu')
    page = Page(0, np.array(IMAGE), cell_words if source == 'text layer' else [])
    ((table,),) = inferencer.predict_batch([page], [[]], cell_words if source == 'user' else None)

    (network_input,) = received_inputs
    assert [word.text for word in network_input.words] == texts
    _, height, width = network_input.image.shape
    assert width < IMAGE.width
    assert all(word.bbox[2] <= width and word.bbox[3] <= height for word in network_input.words)
    assert get_text_rows(table.to_dict()['cells']) == TEXTS
    assert sum(line_counts) == (len(texts) if source == 'ocr' else 0)


def test_model_with_requires_words_warns_without_words(tmp_path, received_inputs):
    export = copy_onnx_export(tmp_path / 'onnx', postprocessor='fake', requires_words=True)
    (page,) = TableInferencer(export, cropped=True, reader=None, device='cpu').run(IMAGE)
    assert page.warnings == ['the structure model requires words, but a table has none']


def test_torch_model_receives_words_from_caller_or_label(tmp_path, received_inputs, monkeypatch):
    monkeypatch.setattr(SplitMerge, 'requires_words', True)
    weights = copy_weights('split-merge', tmp_path / 'a.safetensors', {'postprocessor': 'fake'})
    monkeypatch.setattr(StructureModel, 'exportable_key', 'absent')  # Use the torch pipeline.
    structure_model = StructureModel(weights, 'cpu')
    assert structure_model.requires_words
    structure_model.predict(TableInput(np.array(IMAGE), WORDS), [])
    expected_boxes = [word.bbox for word in received_inputs[0].words]
    assert len(expected_boxes) == len(WORDS)

    def run_test_step(*steps):
        label = TableLabel(Table(), WORDS).to_dict()
        packed = build_pipeline(steps)({'img': np.array(IMAGE), 'label': label})
        structure_model.model.test_step({key: [value] for key, value in packed.items()})

    load, normalize, pack = read_header(weights)['pipeline']
    for label_steps in ([], [{'type': 'docmm.LoadTable'}]):
        run_test_step(load, *label_steps, normalize, pack | {'with_words': True})
        np.testing.assert_allclose(
            [word.bbox for word in received_inputs[-1].words], expected_boxes
        )
    with pytest.raises(OptionError, match='with_words=True'):
        run_test_step(load, normalize, pack)


@pytest.mark.parametrize(
    'steps',
    [
        [],
        [{'type': 'docmm.NormalizeTable'}],
        [{'type': 'docmm.NormalizeTable', 'text_height': 3.6, 'long_side': (256, 768)}],
        [{'type': 'docmm.ResizeTable', 'bounds': (1600, 2400), 'factor': 1.5}],
        [{'type': 'ResizeTable', 'bounds': (150, 450)}, {'type': 'NormalizeTable'}],
    ],
)
@pytest.mark.parametrize('to_grayscale', [False, True])
def test_preprocessor_matches_transforms(steps, to_grayscale):
    load = {'type': 'docmm.LoadImage', 'to_grayscale': to_grayscale}
    pipeline = [load, *steps, {'type': 'docmm.PackTableInputs'}]
    image = np.array(IMAGE.rotate(2, fillcolor='white'))
    packed = build_pipeline(pipeline)({'img': image})
    inputs, matrix = ImagePreprocessor.from_pipeline(pipeline)(image, {'mean': [8], 'std': [2]})
    np.testing.assert_array_equal(inputs, (packed['inputs'].float() - 8) / 2)
    np.testing.assert_array_equal(matrix, packed['data_samples'].matrix)


def test_preprocessor_is_none_for_unknown_transform():
    types = ['docmm.LoadImage', 'mmdet.Resize', 'docmm.PackTableInputs']
    assert ImagePreprocessor.from_pipeline([{'type': name} for name in types]) is None


def test_detector_finds_rotated_class_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(DetectorModel, 'exportable_key', 'absent')  # Skip the ONNX export.
    page = np.pad(IMAGE, ((300, 500), (60, 200), (0, 0)), constant_values=255)
    keys = {'class_names': CLASS_NAMES[::-1]}
    weights = copy_weights('table-detector', tmp_path / 'a.safetensors', keys, keys)
    assert DetectorModel('table-detector', 'cpu')(page).is_rotated.tolist() == [False]
    assert DetectorModel(weights, 'cpu')(page).is_rotated.tolist() == [True]

    weights = copy_weights('table-detector', tmp_path / 'b.safetensors', keys)
    with pytest.raises(ModelError, match='but its pipeline has class_names'):
        DetectorModel(weights, 'cpu')


def test_detector_with_unnamed_class_raises_option_error(tmp_path):
    weights = copy_weights('table-detector', tmp_path / 'a.safetensors', {'class_names': ['table']})
    with pytest.raises(OptionError, match='num_classes=2'):
        load_torch_model(weights, 'table-detection', 'cpu')


def test_pack_page_inputs_finds_labels_by_name():
    def pack_labels(class_names):
        steps = [{'type': 'LoadImage'}, {'type': 'PackPageInputs', 'class_names': class_names}]
        tables = [{'bbox': (0, 0, 9, 9), 'rotated': is_rotated} for is_rotated in (False, True)]
        packed = build_pipeline(steps)({'img': np.array(IMAGE), 'label': {'tables': tables}})
        return packed['data_samples'].gt_instances.labels

    assert torch.equal(pack_labels(['table rotated', 'figure', 'table']), torch.tensor([2, 0]))
    with pytest.raises(LabelError, match="'table rotated' is not in class_names"):
        pack_labels(['table'])
