from types import SimpleNamespace

import numpy as np
import pytest
from mmengine.structures import BaseDataElement
from support import ROOT

from docmm.datasets.store import Store
from docmm.errors import LabelError
from docmm.io.pages import read_image
from docmm.structures import Table
from docmm.structures.results import Extraction
from docmm.visualization.samples import draw_result, draw_sample

FIXTURES = ROOT / 'tests/fixtures/format-1'
PREDICTIONS = {
    'docdiff-binarize': {'pred_img': np.zeros((1, 1), np.uint8)},
    'formula': {'gt_text': SimpleNamespace(item='x'), 'pred_text': SimpleNamespace(item='y')},
    'lgpma': {'pred_table': Table()},
    'serum': {'pred_extraction': Extraction({}, {})},
    'spotter': {'pred_words': []},
    'table-detector': {
        'pred_instances': SimpleNamespace(bboxes=np.array([[1, 1, 9, 9.0]])),
        'matrix': np.eye(2, 3),
    },
}


@pytest.mark.parametrize('name', PREDICTIONS)
def test_each_task_draws_sample_and_result(name):
    sample = Store(FIXTURES / name / 'store')[0]
    output = BaseDataElement(**PREDICTIONS[name])
    assert not np.array_equal(draw_sample(sample), read_image(sample.image))
    label_only = draw_result(sample, output, show_prediction=False)
    prediction_only = draw_result(sample, output, show_label=False)
    assert label_only.shape == prediction_only.shape
    assert not np.array_equal(label_only, prediction_only)
    assert draw_result(sample, output).size > label_only.size


def test_label_of_unknown_task_raises_label_error():
    with pytest.raises(LabelError, match=r"got \['regions'\]"):
        draw_sample(SimpleNamespace(label={'regions': []}))
