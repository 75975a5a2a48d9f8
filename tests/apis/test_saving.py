"""The output files of inferencers, with a stub in place of a model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from docmm.apis.base import Inferencer
from docmm.errors import PartialResultError
from docmm.exporters.tables import TABLE_EXPORTERS
from docmm.structures import Cell, Table

FORMATS = ['csv', 'docx', 'html', 'md', 'xlsx']


class StubInferencer(Inferencer):
    """Predicts one table, which holds the page index."""

    exporters = TABLE_EXPORTERS

    def predict_batch(self, pages, warnings):
        return [[Table([Cell(0, 0, text=f'value {page.index}')])] for page in pages]

    def serialize_prediction(self, content):
        return {'text': content[0].cells[0].text, 'score': 0.9}

    def draw(self, image, content):
        return image


class OtherInferencer(StubInferencer):
    def serialize_prediction(self, content):
        return {'words': []}


@pytest.fixture(autouse=True)
def create_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = Image.new('RGB', (8, 8), 'white')
    page.save('a.tif', save_all=True, append_images=[page])


def save_results(inferencer_class=StubInferencer, **options):
    """Return the names of all visible output files."""
    inferencer_class('stub')('a.tif', 'out', **{'save_pred': True} | options)
    return sorted(path.name for path in Path('out').glob('[!.]*/*'))


def test_rerun_with_other_pages_deletes_stale_formats_and_visualizations():
    save_results(formats=FORMATS, save_vis=True)
    assert save_results(formats=['csv'], pages=[1]) == ['a.json', 'a.table1.csv']


def test_predictions_and_visualizations_can_be_saved_separately():
    assert save_results(save_pred=False) == []
    assert not Path('out').exists()
    assert save_results(save_pred=False, save_vis=True, pages=[0]) == ['a.page1.vis.png']
    assert save_results(pages=[0]) == ['a.json', 'a.page1.vis.png']
    assert save_results(save_pred=False, save_vis=True, pages=[0]) == ['a.json', 'a.page1.vis.png']


def test_edited_visualization_is_kept(caplog):
    save_results(save_vis=True, pages=[0])
    Path('out/vis/a.page1.vis.png').write_text('annotated')
    assert 'a.tif.page1.vis.png' in save_results(save_vis=True, pages=[0])
    assert Path('out/vis/a.page1.vis.png').read_text() == 'annotated'
    assert 'because a.page1.vis.png exists' in caplog.text


@pytest.mark.parametrize('has_manifest', [False, True])
def test_other_task_does_not_replace_result(has_manifest):
    save_results()
    if not has_manifest:
        shutil.rmtree('out/.docmm')
    assert save_results(OtherInferencer) == ['a.json', 'a.tif.json']


def test_reproduced_result_without_manifest_is_adopted():
    names = save_results(formats=FORMATS)
    shutil.rmtree('out/.docmm')
    result = json.loads(Path('out/preds/a.json').read_bytes())
    for page in result['pages']:  # As in an older release.
        del page['height']
        page['score'] = 0.8
    Path('out/preds/a.json').write_text(json.dumps(result))
    assert save_results(formats=['xlsx']) == names
    assert save_results(pages=[1]) == ['a.json']


@pytest.mark.parametrize('name', ['a.json', 'a.md', 'a.xlsx'])
def test_edited_result_without_manifest_is_kept(name):
    save_results(formats=FORMATS)
    shutil.rmtree('out/.docmm')
    path = Path('out/preds', name)
    content = b'edited' if name == 'a.xlsx' else path.read_bytes().replace(b'value 1', b'value 7')
    path.write_bytes(content)
    assert 'a.tif.json' in save_results(formats=FORMATS)
    assert path.read_bytes() == content


def test_other_pages_are_saved_before_page_error_is_raised():
    class FailingInferencer(StubInferencer):
        def predict_batch(self, pages, warnings):
            if pages[0].index == 0:
                raise MemoryError
            return super().predict_batch(pages, warnings)

    with pytest.raises(PartialResultError, match=r'a\.tif: page 1: out of memory'):
        save_results(FailingInferencer)
    (page,) = json.loads(Path('out/preds/a.json').read_bytes())['pages']
    assert page['index'] == 1
    assert 'incomplete' in page['warnings'][0]


def test_skipped_files_are_logged(caplog):
    Path('notes.docx').touch()
    for _ in range(2):
        caplog.clear()
        StubInferencer('stub')('.', 'out', save_pred=True)
        assert caplog.messages == ['notes.docx: skipped: not a supported file type']


@pytest.mark.parametrize('is_edited', [False, True])
def test_different_visualization_without_manifest_is_replaced_unless_edited(is_edited):
    class InvertingInferencer(StubInferencer):
        def draw(self, image, content):
            return np.invert(image)

    names = save_results(save_vis=True)
    shutil.rmtree('out/.docmm')
    if is_edited:
        Image.new('RGB', (8, 8), 'red').save('out/vis/a.page1.vis.png')
    assert (save_results(InvertingInferencer, save_vis=True) != names) == is_edited
