"""End-to-end tests of the pretrained spotter, through the CLI and the Python API."""

import json
import string
import unicodedata
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from support import ROOT, TEXTS, draw_grid, get_text_rows, make_sans_renderer

from docmm.apis import SpotInferencer, TableInferencer
from docmm.cli import launch, main
from docmm.datasets.store import Store
from docmm.datasets.synthetic.common.phrases import sample_prose
from docmm.deploy.export import load_exported_model
from docmm.errors import InputError
from docmm.evaluation.functional.spotting import count_words, summarize_words
from docmm.exporters.words import to_hocr
from docmm.imaging import affine
from docmm.processing.spotting.predictor import spot_pages
from docmm.structures import Word
from docmm.structures.labels import WordsLabel
from docmm.weights.format import find_weights, read_header

CONFIG = ROOT / 'configs/spotting/roi_masking/spotter_tiny.py'
LINES = ['Invoice number 20417', 'Total amount due $318.50', 'Please pay within 30 days']


@pytest.fixture(scope='module')
def inferencer():
    return SpotInferencer(device='cpu')


def render_page(lines=LINES, size=20):
    renderer = make_sans_renderer(size)
    width = max(map(renderer.measure_width, lines))
    height = renderer.compute_height(len(lines))
    image = Image.new('RGB', (int(width) + 2 * size, int(height) + 2 * size), 'white')
    return image, renderer.draw(ImageDraw.Draw(image), lines, (size, size))


def compute_hmean(inferencer, image, words):
    pred_words = list(chain(*inferencer.run(image)[0].content))
    return summarize_words([count_words(pred_words, words)])['e2e_hmean']


def test_spot_command_writes_all_formats(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    render_page()[0].save(
        'a.tif', save_all=True, append_images=[Image.new('RGB', (90, 50), 'white')]
    )
    assert main(['spot', 'a.tif', '--out', 'out', '--format', 'txt,hocr', '--vis']) == 0
    assert Path('out/a.txt').read_text() == '\n'.join(LINES) + '\n\f'
    text_page, blank_page = json.loads(Path('out/a.json').read_text())['pages']
    assert [word['text'] for word in text_page['words']] == ' '.join(LINES).split()
    assert blank_page['words'] == []
    assert Path('out/a.page2.vis.png').exists()
    lines = ElementTree.parse('out/a.hocr').findall('.//*[@class="ocr_line"]')
    assert [''.join(line.itertext()) for line in lines] == LINES


def test_hocr_escapes_markup_and_control_characters():
    content = to_hocr([(0, 9, 9, [[Word.from_box((0, 0, 5, 5), '<b>&"\x01')]])])
    assert ElementTree.fromstring(content).find('.//*[@class="ocrx_word"]').text == '<b>&"␁'


@pytest.mark.parametrize('size', [12, 30, 70, 200])
def test_spotting_handles_font_sizes_and_both_polarities(inferencer, size):
    image, words = render_page(size=size)
    assert compute_hmean(inferencer, image, words) > 0.9
    assert compute_hmean(inferencer, ImageOps.invert(image), words) > 0.9


@pytest.mark.parametrize('degrees', [-25, 15, 40])
def test_spotting_recognizes_rotated_words(inferencer, degrees):
    image, words = render_page([line for text in LINES for line in (text, '')], size=24)
    rotated, matrix = affine.rotate_image(np.array(image), degrees, (255,) * 3)
    assert (
        compute_hmean(inferencer, rotated, [affine.map_word(word, matrix) for word in words]) > 0.7
    )


def test_spotting_detects_large_heading_and_body_text(inferencer):
    image = Image.new('RGB', (700, 420), 'white')
    words = make_sans_renderer(110).draw(ImageDraw.Draw(image), ['Notice'], (20, 10))
    words += make_sans_renderer(16).draw(ImageDraw.Draw(image), LINES * 4, (20, 160))
    pred_words = list(chain(*inferencer.run(image)[0].content))
    assert pred_words[0].text == 'Notice'
    assert len(pred_words) == len(words)


def test_dense_page_is_spotted_across_tile_boundaries(inferencer):
    prose = sample_prose(np.random.default_rng(0), 2500, True)
    image, words = render_page(make_sans_renderer(15).wrap(prose, 2300), size=15)
    (result,) = inferencer.run(image)
    scores = summarize_words([count_words(list(chain(*result.content)), words)])
    assert scores['detection_hmean'] > 0.99
    assert scores['e2e_hmean'] > 0.93
    assert not result.warnings


def test_image_without_text_returns_no_words(inferencer):
    noise = np.random.default_rng(0).normal(225, 7, (300, 400)).astype(np.uint8)
    for image in (noise, np.zeros((1, 1), np.uint8), np.full((3, 5000), 90, np.uint8)):
        assert inferencer.run(image)[0].content == []


def test_pretrained_vocabulary_covers_ascii_and_table_symbols():
    vocabulary = set(read_header(find_weights('spotter'))['vocabulary'])
    assert vocabulary >= set(string.printable.strip() + '±−×≤≥°µ€£')


@pytest.mark.parametrize('device', ['cpu', pytest.param('cuda', marks=pytest.mark.gpu)])
def test_torch_matches_onnx_runtime(inferencer, device):
    model = load_exported_model(find_weights('spotter'))[0].to(device)
    image = np.array(render_page()[0])

    def spot_sorted_words(backend):
        return sorted(spot_pages(backend, [image], [[]])[0], key=lambda word: word.text)

    torch_words = spot_sorted_words(model)
    onnx_words = spot_sorted_words(inferencer.model)
    assert [word.text for word in torch_words] == [word.text for word in onnx_words] != []
    np.testing.assert_allclose(
        [word.bbox for word in torch_words], [word.bbox for word in onnx_words], atol=0.5
    )


def test_spotter_recognizes_table_cell_text():
    result = TableInferencer(cropped=True, reader='spotter')(draw_grid()[0])
    assert get_text_rows(result['predictions'][0]['pages'][0]['tables'][0]['cells']) == TEXTS


def test_label_command_writes_partial_pseudo_labels(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path('scans').mkdir()
    image, words = render_page()
    image.save('scans/a.tif', save_all=True, append_images=[image])
    Path('scans/bad.png').write_bytes(b'no image')
    assert main(['data', 'label', 'scans', '--out', 'store']) == 1
    assert 'bad.png: ' in capsys.readouterr().err
    first, second = (WordsLabel.from_dict(sample.label) for sample in Store('store'))
    assert first == second
    assert first.is_partially_labeled
    assert first.is_pseudo_label
    scores = summarize_words([count_words(first.words, words)])
    assert scores['e2e_precision'] == 1
    assert scores['e2e_recall'] > 0.8
    options = [f'{split}_dataloader.dataset.ann_file=store' for split in ('train', 'val')]
    with pytest.raises(InputError, match='every record is partially labeled'):
        launch.run_training([str(CONFIG), '--cfg-options', *options])


def test_fine_tuning_learns_vietnamese_dictionary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = ['Tiếng Việt', 'đường phố']
    image, words = render_page(lines, size=16)
    image.save('a.png')
    records = [
        {'bbox': word.bbox, 'text': unicodedata.normalize('NFD', word.text)} for word in words
    ]
    Path('labels.jsonl').write_text(json.dumps({'image': 'a.png', 'words': records}))
    Path('letters.txt').write_text('\n'.join(sorted(set(''.join(lines)) - {' '})), 'utf-8')
    assert main(['data', 'convert', 'words', 'labels.jsonl', '--out', 'store']) == 0
    Path('mine.py').write_text(
        f'_base_ = {str(CONFIG)!r}\n'
        "load_from = 'docmm://spotter'\n"
        "model = dict(text_head=dict(dictionary='letters.txt'))\n"
        "train_dataloader = dict(batch_size=1, dataset=dict(ann_file='store'))\n"
        "val_dataloader = test_dataloader = dict(dataset=dict(ann_file='store'))\n"
        'train_cfg = dict(max_iters=70)\n'
        'optim_wrapper = dict(optimizer=dict(lr=2e-3))\n'
    )
    launch.run_training(['mine.py'])
    checkpoint = 'work_dirs/mine/iter_70.pth'
    metrics = launch.run_testing(['mine.py', checkpoint, '--show-dir', 'visualizations'])
    assert metrics['spotting/e2e_hmean'] == 1
    assert main(['export', 'mine.py', checkpoint, '--out', 'mine.safetensors']) == 0
    Path('letters.txt').unlink()
    options = ['--out', 'out', '--model', 'mine.safetensors', '--format', 'txt']
    assert main(['spot', 'a.png', *options]) == 0
    assert Path('out/a.txt').read_text('utf-8').splitlines() == lines


def test_pretrained_spotter_reaches_hmean_on_real_words(unpacked, tmp_path):
    labels = unpacked('pubtables-1m', 'dev')
    store = tmp_path / 'store'
    assert main(['data', 'convert', 'pubtables-1m-words', str(labels), '--out', str(store)]) == 0
    options = [
        f'test_dataloader.dataset.{option}' for option in (f'ann_file={store}', 'indices=15')
    ]
    arguments = [str(CONFIG), 'docmm://spotter', '--work-dir', str(tmp_path), '--cfg-options']
    assert launch.run_testing([*arguments, *options])['spotting/e2e_hmean'] > 0.85
