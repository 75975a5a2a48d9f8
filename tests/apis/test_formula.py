import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import ROOT

from docmm.apis import FormulaInferencer
from docmm.cli import launch, main
from docmm.datasets.store import Store
from docmm.deploy.export import load_exported_model
from docmm.errors import InputError
from docmm.io.inkml import read_ink
from docmm.latex.normal_form import normalize_latex
from docmm.latex.render import list_tex_fonts, render_mathtext, render_tex
from docmm.processing.formula.predictor import FormulaPredictor
from docmm.processing.formula.preprocess import normalize_formula
from docmm.weights.format import find_weights

LATEX = r'a^{2}+b^{2}=c^{2}'
PLUS_TRACES = '<trace>0 50, 60 50</trace><trace>30 20, 30 80</trace>'
SEVEN_TRACE = '<trace>-100 0, -70 0, -40 0, -60 50, -80 100</trace>'

requires_tex = pytest.mark.skipif(not list_tex_fonts(), reason='TeX and dvipng are not installed')


def render_formula(latex=LATEX):
    pixels = render_mathtext(normalize_latex(latex))
    return Image.fromarray(np.pad(pixels, 6, constant_values=255))


def make_inkml(body):
    return f'<ink xmlns="http://www.w3.org/2003/InkML">{body}</ink>'.encode()


def render_transparent_formula(color):
    image = Image.new('RGBA', render_formula().size, color)
    image.putalpha(ImageOps.invert(render_formula()))
    return image


@pytest.fixture(scope='module')
def inferencer():
    return FormulaInferencer()


def predict_page(inferencer, source):
    (page,) = inferencer(source)['predictions'][0]['pages']
    return page


@pytest.mark.parametrize(
    'image',
    [
        render_formula(),
        render_formula().crop(ImageOps.invert(render_formula()).getbbox()),
        ImageOps.expand(render_formula(), (900, 20, 300, 1200), 255),
        ImageOps.scale(render_formula(), 0.5),
        ImageOps.scale(render_formula(), 3),
        ImageOps.colorize(render_formula(), '#ddd', '#223'),
        render_transparent_formula('black'),
        render_transparent_formula('white'),
    ],
    ids=['plain', 'tight', 'margin', 'half', 'triple', 'dark', 'transparent', 'transparent-light'],
)
def test_screenshot_variants_return_same_latex(inferencer, image):
    assert predict_page(inferencer, image)['latex'] == LATEX


@pytest.mark.parametrize('latex', [r'\alpha', '7', '='])
def test_single_symbol_is_recognized(inferencer, latex):
    assert predict_page(inferencer, render_formula(latex))['latex'] == latex


def test_multiline_formula_returns_array(inferencer):
    lines = [rf'x_{{{n}}}=\frac{{a+b}}{{c}}+y^{{2}}' + '+1' * (n % 2) for n in range(1, 8)]
    page = Image.new('L', (500, 80 * len(lines)), 255)
    for index, line in enumerate(lines):
        page.paste(render_formula(line), (0, 80 * index))
    result = inferencer(page, return_vis=True)
    rows = ''.join(f'{{{line}}}\\\\' for line in lines)
    expected = rf'\begin{{array}}{{l}}{rows}\end{{array}}'
    assert result['predictions'][0]['pages'][0]['latex'] == expected


@requires_tex
@pytest.mark.parametrize(
    'latex',
    [
        r'f(x,y)+g(x,y)-h(x,y)=a+b+c+\sum_{1\leq i<j<k\leq N,(i,j)\neq(k,l)}x',
        r'\|A\|=\sup_{\|x\|\leq1}\|Ax\|=\sup_{\|x\|=1}\|Ax\|+c',
        r'\frac{a+b+c+d+e+f+g+h+i+j}{(1+x)(1+y)(1+z)(1+w)}',
    ],
)
def test_limits_and_denominators_are_not_split_into_lines(inferencer, latex):
    (image,) = render_tex([normalize_latex(latex, False)])
    assert 'array' not in predict_page(inferencer, np.pad(image, 8, constant_values=255))['latex']


@requires_tex
@pytest.mark.parametrize('period', [6, 7, 8, 10])
def test_dotted_rule_adds_no_tokens(inferencer, period):
    latex = r'\left(\begin{matrix}1&0&0&0\\0&1&0&0\\0&0&1&0\\0&0&0&1\end{matrix}\right)'
    tokens = normalize_latex(latex)
    image = np.pad(render_tex([tokens])[0], 20, constant_values=255)
    image[-14:-12, np.arange(image.shape[1]) % period < 2] = 0
    assert inferencer.run(Image.fromarray(image))[0].content[0].tokens == tokens


def test_blank_page_returns_empty_latex(inferencer):
    noise = np.random.default_rng(0).normal(240, 3, (80, 200)).astype(np.uint8)
    for image in (noise, Image.new('L', (1, 1))):
        assert predict_page(inferencer, image)['latex'] == ''


def test_oversized_formula_raises_input_error(inferencer):
    with pytest.raises(InputError, match='pixels, above the limit of 300,000'):
        inferencer(np.tile(np.asarray(render_formula()), (30, 8)))


def test_batched_torch_results_match_unbatched_onnx_results(inferencer):
    images = [
        normalize_formula(np.asarray(render_formula(latex)), 11.5)[0]
        for latex in (LATEX, r'\frac{1}{n}')
    ]
    torch_predictor = FormulaPredictor(load_exported_model(find_weights('formula'))[0])
    batch_results = torch_predictor.predict(images, beam_size=3, n_best=3)
    for image, torch_formulas in zip(images, batch_results, strict=True):
        (onnx_formulas,) = inferencer.predictor.predict([image], beam_size=3, n_best=3)
        for onnx_formula, torch_formula in zip(onnx_formulas, torch_formulas, strict=True):
            assert onnx_formula.tokens == torch_formula.tokens
            assert onnx_formula.score == pytest.approx(torch_formula.score, rel=1e-3)


def test_formula_command_writes_all_formats_and_reports_invalid_inkml(tmp_path, capsys):
    render_formula().save(tmp_path / 'a.png')
    (tmp_path / 'bad.inkml').write_bytes(make_inkml('<trace>1 2, x</trace>'))
    output_directory = tmp_path / 'out'
    options = ['--format', 'tex,mathml', '--n-best', '3', '--vis']
    assert main(['formula', str(tmp_path), '--out', str(output_directory), *options]) == 1
    assert 'bad.inkml: a trace has a point that is not two numbers' in capsys.readouterr().err
    (page,) = json.loads((output_directory / 'a.json').read_bytes())['pages']
    scores = [result['score'] for result in (page, *page['alternatives'])]
    assert len(scores) == 3
    assert scores == sorted(scores, reverse=True)
    assert sum(scores) <= 1
    assert (output_directory / 'a.tex').read_text() == f'{LATEX}\n'
    assert (
        ''.join(ElementTree.parse(output_directory / 'a.mathml').getroot().itertext()) == 'a2+b2=c2'
    )
    assert (output_directory / 'a.page1.vis.png').exists()


def test_handwritten_model_recognizes_inkml_strokes():
    body = SEVEN_TRACE + PLUS_TRACES + '<trace>120 0, 120 50, 120 100</trace>'
    assert (
        predict_page(FormulaInferencer('formula-handwritten'), make_inkml(body))['latex'] == '7+1'
    )


def test_inkml_rendering_is_independent_of_units_and_channel_order():
    channels = (
        '<traceFormat><channel name="T"/><channel name="Y"/><channel name="X"/></traceFormat>'
    )
    traces = '<trace>0 5 0,\n1 5 6,</trace><trace>2 2 3, 3 8 3</trace><trace/>'
    assert np.array_equal(
        read_ink(make_inkml(PLUS_TRACES)).draw(),
        read_ink(b'\xef\xbb\xbf' + make_inkml(channels + traces)).draw(),
    )


def test_inkml_difference_encoding_is_decoded():
    (stroke,) = read_ink(make_inkml("""<trace>10 20,'3'-4,"1"1,0-2,!7!8</trace>""")).strokes
    assert stroke.tolist() == [[10, 20], [13, 16], [17, 13], [21, 8], [7, 8]]


def test_inkml_renders_single_point_and_empty_ink():
    assert read_ink(make_inkml('<trace>1 1</trace>')).draw().min() < 50
    assert read_ink(make_inkml('')).draw().min() == 255


def test_convert_reads_im2latex_and_crohme_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('images').mkdir()
    render_formula().save('images/1a.png')
    Path('formulas.norm.lst').write_bytes(b'x \r y\n\\frac 1 2\n')
    Path('dev.lst').write_bytes(b'\xef\xbb\xbf1 1a basic\r\n\r\n1a.png 0\r\n')
    Path('images/b.inkml').write_bytes(
        make_inkml(f'<annotation type="truth">$+$</annotation>{PLUS_TRACES}')
    )
    Path('captions.txt').write_text('b\t+ \n')
    for index, source in enumerate(('im2latex dev.lst', 'crohme images', 'crohme captions.txt')):
        assert main(['data', 'convert', *source.split(), '--out', str(index)]) == 0
    labels = [
        [sample.label['tokens'] or sample.label['latex'] for sample in Store(name)]
        for name in '012'
    ]
    assert labels == [[r'\frac 1 2', 'x y'], ['$+$'], ['+']]


def test_fine_tuning_on_raw_latex_learns_new_symbol(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    labels = ['$a^2+b^2=c^2$', r'x \vdash y', r'\frac{1}{']
    for index, label in enumerate(labels[:2]):
        render_formula(label).save(f'{index}.png')
    records = ({'image': f'{index % 2}.png', 'latex': label} for index, label in enumerate(labels))
    Path('labels.jsonl').write_text('\n'.join(map(json.dumps, records)))
    assert main(['data', 'convert', 'formulas', 'labels.jsonl', '--out', 'store']) == 1
    assert 'labels.jsonl:3: latex: expected }, got the end' in capsys.readouterr().err
    assert main(['data', 'browse', 'store', '--out', 'previews']) == 0
    config = (
        f'_base_ = {str(ROOT / "configs/formula/im2latex/im2latex_tiny_printed.py")!r}\n'
        "load_from = 'docmm://formula'\n"
        "train_dataloader = dict(num_workers=0, dataset=dict(ann_file='store'))\n"
        "val_dataloader = test_dataloader = dict(dataset=dict(ann_file='store'))\n"
        'train_cfg = dict(max_epochs=80, val_interval=80)\n'
        'default_hooks = dict(checkpoint=dict(interval=80))\n'
    )
    Path('mine.py').write_text(config)
    with pytest.raises(InputError, match=r'\\vdash \(1 times\)') as error_info:
        launch.run_training(['mine.py'])
    Path('mine.py').write_text(config + str(error_info.value).partition('Add them with ')[2])
    launch.run_training(['mine.py'])
    checkpoint = 'work_dirs/mine/epoch_80.pth'
    scores = launch.run_testing(['mine.py', checkpoint, '--show-dir', 'visualizations'])
    assert scores['formula/exact'] == 1
    assert main(['export', 'mine.py', checkpoint, '--out', 'mine.safetensors']) == 0
    assert predict_page(FormulaInferencer('mine.safetensors'), '1.png')['latex'] == r'x\vdash y'


def test_edit_score_on_real_formulas_exceeds_threshold(unpacked, tmp_path):
    labels = unpacked('im2latex', 'dev') / 'dev.lst'
    store = tmp_path / 'store'
    assert main(['data', 'convert', 'im2latex', str(labels), '--out', str(store)]) == 0
    config = ROOT / 'configs/formula/im2latex/im2latex_tiny_printed.py'
    options = [
        f'test_dataloader.dataset.{option}' for option in (f'ann_file={store}', 'indices=100')
    ]
    scores = launch.run_testing(
        [str(config), 'docmm://formula', '--work-dir', str(tmp_path), '--cfg-options', *options]
    )
    assert scores['formula/edit_score'] > 0.89


def test_results_are_independent_of_batch_size(inferencer):
    texts = LATEX, 'x', r'\frac{a+1}{b}=c', 'a+b=c+d', r'\sum_{i=1}^{n} i^{2}', 'a^{2}+b=c'
    images = [*map(render_formula, texts), Image.new('L', (40, 40), 255)]
    batched = inferencer(images, batch_size=64)['predictions']
    unbatched = inferencer(images, batch_size=1)['predictions']
    assert [result['pages'] for result in batched] == [result['pages'] for result in unbatched]


@pytest.mark.parametrize('rotation', [0, 90, 180, 270])
def test_rotated_formula_returns_latex_and_rotation(inferencer, rotation):
    image = render_formula().rotate(rotation, expand=True)
    page = predict_page(inferencer, image)
    assert (page['latex'], page['rotation']) == (LATEX, rotation)
    assert (page['width'], page['height']) == image.size


@pytest.mark.parametrize('latex', ['6', '9', '<', r'\cup'])
def test_symbol_with_rotated_counterpart_is_not_rotated(inferencer, latex):
    assert predict_page(inferencer, render_formula(latex))['rotation'] == 0
