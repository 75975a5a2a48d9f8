import numpy as np
import pytest
from pdf_support import make_pdf, show_text
from PIL import Image, ImageDraw, ImageOps
from support import (
    TEXTS,
    draw_grid,
    encode_image,
    get_text_rows,
    make_sans_renderer,
    make_table_pdf,
)

from docmm.apis import TableInferencer
from docmm.datasets.synthetic.common.phrases import sample_sentences
from docmm.errors import InputError
from docmm.imaging import affine
from docmm.io.pages import Page
from docmm.processing.table_detection.regions import TableRegion
from docmm.structures import Word

IMAGE, WORDS = draw_grid()


@pytest.fixture(scope='module')
def inferencer():
    return TableInferencer()


def extract_tables(inferencer, source, **options):
    (page,) = inferencer(source, **options)['predictions'][0]['pages']
    return page['tables']


def make_page(*table_tops):
    """Create a page of paragraphs, with a table at each y coordinate in `table_tops`."""
    page = Image.new('RGB', (1000, 1400), 'white')
    renderer = make_sans_renderer(18)
    lines = renderer.wrap(sample_sentences(np.random.default_rng(0), 60), 800)[:55]
    renderer.draw(ImageDraw.Draw(page), lines, (100, 100))
    for top in table_tops:
        page.paste('white', (0, top - 30, 1000, top + IMAGE.height + 30))
        page.paste(IMAGE, (200, top))
    return page


@pytest.mark.parametrize(
    'image',
    [
        IMAGE,
        ImageOps.invert(IMAGE),
        IMAGE.resize((1800, 612), Image.Resampling.BICUBIC),
        IMAGE.rotate(4, Image.Resampling.BICUBIC, True, fillcolor='white'),
        make_page(400).rotate(-3, Image.Resampling.BICUBIC, True, fillcolor='white'),
    ],
    ids=['plain', 'inverted', 'large', 'skewed', 'skewed page'],
)
def test_table_image_returns_text_and_header(inferencer, image):
    (table,) = extract_tables(inferencer, image)
    assert get_text_rows(table['cells']) == TEXTS
    assert [cell['header'] for cell in table['cells']] == [True] * 4 + [False] * 16


def test_stacked_tables_are_sorted_and_in_page_coordinates(inferencer):
    tables = extract_tables(inferencer, make_page(250, 900))
    assert [get_text_rows(table['cells']) for table in tables] == [TEXTS, TEXTS]
    for table, top in zip(tables, (250, 900), strict=True):
        x1, y1, x2, y2 = np.subtract(table['cells'][-1]['bbox'], (200, top) * 2)
        assert WORDS[-1].is_inside((x1, y1, x2, y2))


@pytest.mark.parametrize(
    'page', [make_page(), Image.new('L', (800, 1100), 255), Image.new('L', (1, 1))]
)
def test_page_without_tables_returns_empty_list(inferencer, page):
    assert extract_tables(inferencer, page) == []


@pytest.mark.parametrize('angle', [90, 270])
def test_rotated_table_returns_upright_text(inferencer, angle):
    page = Image.new('RGB', (900, 1200), 'white')
    page.paste(IMAGE.rotate(angle, expand=True), (300, 300))
    for source in (page, make_table_pdf(turn=angle)):
        assert [get_text_rows(table['cells']) for table in extract_tables(inferencer, source)] == [
            TEXTS
        ]


def test_scanned_pdf_uses_ocr(inferencer):
    pdf = encode_image(make_page(400), 'PDF', resolution=150)
    assert get_text_rows(extract_tables(inferencer, pdf)[0]['cells']) == TEXTS


def test_pdf_text_layer_takes_precedence_over_low_confidence_ocr(inferencer, monkeypatch):
    monkeypatch.setattr(inferencer, 'reader', lambda lines: [('ocr', 0.8)] * len(lines))
    pdf = make_table_pdf(turn=90, page_rotation=90)
    assert get_text_rows(extract_tables(inferencer, pdf)[0]['cells']) == TEXTS


def test_dash_only_cells_return_dash_characters(inferencer):
    texts = [*TEXTS, ['Pine board', '-', '–', '—']]
    assert get_text_rows(extract_tables(inferencer, draw_grid(texts)[0])[0]['cells']) == texts


def test_text_missing_from_text_layer_is_recognized(inferencer):
    page = Page(0, np.array(IMAGE), [word for word in WORDS if word.bbox[0] < 440])
    ((table,),) = inferencer.predict_batch([page], [[]])
    assert get_text_rows(table.to_dict()['cells']) == TEXTS


@pytest.mark.parametrize('model', ['split-merge', 'lgpma'])
def test_200_by_20_table_with_user_words_returns_every_cell(model):
    texts = [
        [f'{row * 37 + column}' if row else f'Col{column}' for column in range(20)]
        for row in range(200)
    ]
    image, words = draw_grid(texts, size=11, width=5)
    (table,) = extract_tables(TableInferencer(model, reader=None), image, words=words)
    assert get_text_rows(table['cells']) == texts


def test_call_accepts_mmocr_inputs_and_output_options(inferencer, tmp_path):
    IMAGE.save(tmp_path / 'scan.png')
    inputs = [tmp_path / 'scan.png', np.array(IMAGE)[..., ::-1], encode_image(IMAGE)]
    results = inferencer(
        inputs, tmp_path, save_pred=True, save_vis=True, return_vis=True, words=WORDS
    )
    first, *others = results['predictions']
    assert all(other['pages'] == first['pages'] for other in others)
    assert [image.shape for image in results['visualization']] == [np.shape(IMAGE)] * 3
    inferencer(inputs, tmp_path, save_pred=True, words=WORDS)
    assert len(list(tmp_path.glob('preds/*.json'))) == 5
    assert (tmp_path / 'preds/scan.json').exists()
    assert len(list(tmp_path.glob('vis/*.png'))) == 3
    with pytest.raises(InputError, match='input 1: the file is empty'):
        inferencer([IMAGE, b''])


def make_borderless_page(*layouts):
    """Return a page with a four-column table for each `(x, y, row_count)`, and its words."""
    page = Image.new('RGB', (850, 1100), 'white')
    words = []
    for name, (x, y, row_count) in zip('AB', layouts, strict=False):
        for row, column in np.ndindex(row_count, 4):
            position = x + 80 * column, y + 24 * row
            words += make_sans_renderer(14).draw(
                ImageDraw.Draw(page), [f'{name}{row}x{column}5'], position
            )
    return page, words


def test_table_beside_tall_table_is_detected(inferencer):
    page, words = make_borderless_page((46, 43, 40), (486, 303, 10))
    tables = extract_tables(inferencer, page, words=words)
    assert [len(table['cells']) for table in tables] == [160, 40]


def test_side_by_side_tables_are_sorted_left_to_right(inferencer):
    page = Image.new('RGB', (1400, 900), 'white')
    page.paste(IMAGE, (30, 304))
    page.paste(IMAGE, (760, 300))
    left, right = extract_tables(inferencer, page, words=[])
    assert left['bbox'][0] < right['bbox'][0]


@pytest.mark.parametrize('angle', [90, 270])
def test_user_words_fill_rotated_table(inferencer, angle):
    pixels, matrix = affine.rotate_image(np.asarray(IMAGE), angle, 0)
    words = [Word.from_box(affine.map_word(word, matrix).bbox, word.text) for word in WORDS]
    (table,) = extract_tables(inferencer, Image.fromarray(pixels), words=words)
    assert table['cells'][0]['text'] == 'Item'


def test_narrow_region_does_not_truncate_its_neighbor(inferencer, monkeypatch):
    left = min(word.bbox[0] for word in WORDS) + 8
    regions = [
        TableRegion(np.array([left, 0.0, *IMAGE.size]), False),
        TableRegion(np.array([left - 18, 0.0, left - 2, IMAGE.height]), True),
    ]
    monkeypatch.setattr('docmm.apis.table.detect_tables', lambda *_: regions)
    (table,) = extract_tables(inferencer, IMAGE)
    assert get_text_rows(table['cells']) == TEXTS


def test_white_header_on_a_pale_fill_is_kept(inferencer, tmp_path):
    content = 'q 0.8 0.85 0.9 rg 20 150 360 24 re f Q 0.5 w '
    for row, texts in enumerate(TEXTS):
        for column, text in enumerate(texts):
            x = 20 + 90 * column
            y = 150 - 24 * row
            content += f'{x} {y} 90 24 re S '
            content += show_text(text, x + 6, y + 8, state='0 g' if row else '1 g')
    (tmp_path / 'table.pdf').write_bytes(make_pdf(content))
    (table,) = extract_tables(inferencer, tmp_path / 'table.pdf')
    assert get_text_rows(table['cells']) == TEXTS
