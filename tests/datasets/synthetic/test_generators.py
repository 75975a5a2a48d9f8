"""Tests of the table, page and reprint generators."""

import numpy as np
import pytest
from support import assert_cells_tile_grid

from docmm.cli import main
from docmm.datasets.store import Store
from docmm.datasets.synthetic.common.table_drawing import draw_table, generate_table_sample
from docmm.datasets.synthetic.table_detection.pages import generate_page_sample
from docmm.datasets.validation import validate_label
from docmm.io.pages import read_image
from docmm.structures.labels import FieldsLabel, TableLabel


@pytest.mark.parametrize('generate', [generate_table_sample, generate_page_sample])
def test_generator_is_deterministic_for_seed(generate):
    samples = [generate(np.random.default_rng(seed), 'x', False) for seed in (1, 1, 2)]
    assert samples[0] == samples[1]
    assert samples[1] != samples[2]


def test_draw_table_varies_style_and_matches_label():
    rulings = set()
    font_paths = set()
    cells = []
    for seed in range(60):
        image, label, style = draw_table(np.random.default_rng(seed), 12, system_fonts=False)
        pixels = np.asarray(image.convert('L'))
        assert_cells_tile_grid(label.table)
        expected_texts = ' '.join(cell.text for cell in label.table.cells).split()
        assert [word.text for word in label.words] == expected_texts
        for word in label.words:
            x1, y1, x2, y2 = np.rint(word.bbox).astype(int)
            assert np.ptp(pixels[y1:y2, x1:x2]) > 20
        rulings.add(style.ruling)
        font_paths.add(style.font_family.regular)
        cells += label.table.cells
    assert rulings >= {'grid', 'rows', 'header', 'none'}
    assert sum(path.endswith('.ttf') for path in font_paths) >= 3
    assert any(cell.rowspan > 1 for cell in cells)
    assert any(cell.colspan > 1 for cell in cells)
    assert any(not cell.bbox for cell in cells)
    assert any(cell.bbox and cell.bbox[3] - cell.bbox[1] > 24 for cell in cells)  # multiline text


def test_generate_page_sample_returns_valid_labels(stores):
    pages = [
        generate_page_sample(np.random.default_rng(seed), 'x', False, Store(stores['table']))
        for seed in range(12)
    ]
    assert not any(validate_label(page, 'table-detection') for page in pages)
    assert {min(len(page.label['tables']), 2) for page in pages} == {0, 1, 2}


@pytest.mark.parametrize('task', ['table', 'table-detection'])
def test_check_and_browse_accept_synthetic_store(stores, tmp_path, task):
    assert main(['data', 'check', str(stores[task])]) == 0
    assert main(['data', 'browse', str(stores[task]), '--out', str(tmp_path), '--count', '2']) == 0
    assert len(list(tmp_path.glob('*.png'))) == 2


def test_table_label_round_trips_through_dict(stores):
    for sample in Store(stores['table']):
        assert TableLabel.from_dict(sample.label).to_dict() == sample.label


def test_synth_rejects_option_unsupported_by_kind(tmp_path):
    expected = r'held_out requires kind to be one of word-pages.*got tables.*--held-out'
    with pytest.raises(SystemExit, match=expected):
        main(['data', 'synth', 'tables', '--held-out', '--out', str(tmp_path / 'store')])


def test_synth_reprints_substitutes_values_in_lines_and_labels(tmp_path):
    source_path = str(tmp_path / 'source')
    output_path = str(tmp_path / 'output')
    command = ['data', 'synth', '--no-system-fonts', '--count']
    assert main([*command, '1', 'receipts', '--out', source_path]) == 0
    assert main([*command, '3', 'reprints', '--like', source_path, '--out', output_path]) == 0
    source_fields = Store(source_path)[0].label['fields']
    for sample in Store(output_path):
        label = FieldsLabel.from_dict(sample.label)
        image = read_image(sample.image)
        assert label.fields.keys() == source_fields.keys()
        assert label.fields != source_fields
        page_text = ' '.join(line.text for line in label.lines)
        answers = [answer for question in label.questions for answer in question.answers]
        assert all(text in page_text for text in [*label.fields.values(), *answers])
        for x1, y1, x2, y2 in np.rint([line.bbox for line in label.lines]).astype(int).clip(0):
            assert np.ptp(image[y1:y2, x1:x2]) > 40
