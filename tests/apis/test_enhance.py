"""End-to-end tests of page enhancement, through the CLI and the Python API."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pikepdf
import pypdfium2 as pdfium
import pytest
from PIL import Image, ImageOps
from support import ROOT, draw_grid, make_table_pdf, run_python

from docmm.apis import EnhanceInferencer
from docmm.cli import launch, main
from docmm.datasets.synthetic.enhance.pages import generate_degraded_sample
from docmm.deploy.export import load_exported_model
from docmm.errors import InputError, OptionError
from docmm.evaluation.functional.enhance import compute_edge_error, compute_psnr, score_image
from docmm.exporters.pages import write_pages
from docmm.io.inputs import InputFile
from docmm.io.pages import read_image, read_pages
from docmm.processing.enhance.predictor import restore_pages
from docmm.structures import MODES
from docmm.weights.format import find_weights

parametrize_modes = pytest.mark.parametrize('mode', MODES)
IMAGE = draw_grid()[0]


def enhance_image(mode, pixels, **options):
    (page,) = EnhanceInferencer(mode, **options).run(Image.fromarray(pixels))
    return np.asarray(page.content.convert('L' if mode == 'binarize' else 'RGB'))


def generate_pair(mode, seed=3):
    sample = generate_degraded_sample(
        np.random.default_rng(seed), '', mode, system_fonts=False, held_out=True
    )
    return read_image(sample.image), read_image(sample.label['target'])


def run_enhance_command(source, output_directory, mode='denoise', *options):
    return main(['enhance', str(source), '--out', str(output_directory), '--mode', mode, *options])


@parametrize_modes
def test_enhancement_moves_degraded_page_toward_target(mode):
    image, target = generate_pair(mode)
    result = enhance_image(mode, image)
    if mode == 'binarize':
        assert score_image(result, target)['f'] > 0.85
    else:
        min_gain = 1.5 if mode == 'deblur' else 2
        assert compute_psnr(result, target) > compute_psnr(image, target) + min_gain


@parametrize_modes
def test_blank_page_remains_blank(mode):
    for shape in ((1, 1, 3), (333, 211, 3)):
        assert enhance_image(mode, np.full(shape, 255, np.uint8)).min() == 255
    noisy = np.random.default_rng(0).normal(235, 2, (200, 200, 1)).astype(np.uint8)
    max_range = 0 if mode == 'binarize' else np.ptp(noisy)
    assert np.ptp(enhance_image(mode, noisy.repeat(3, 2))) <= max_range


@pytest.mark.parametrize('mode', MODES[1:])
def test_enhancement_preserves_colors_of_clean_page(mode):
    clean = Image.fromarray(generate_pair('denoise')[1]).convert('L')
    for foreground, background in (
        ('navy', 'white'),
        ('darkred', 'white'),
        ('#999', 'white'),
        ('white', 'black'),
    ):
        page = np.asarray(ImageOps.colorize(clean, foreground, background))
        assert compute_psnr(enhance_image(mode, page), page) > 30


def test_binarization_treats_light_text_as_foreground():
    clean = generate_pair('denoise')[1]
    assert (
        np.mean(enhance_image('binarize', 255 - clean) != enhance_image('binarize', clean)) < 0.001
    )


def test_tiled_and_onnx_outputs_match_untiled_torch_output():
    image, _ = generate_pair('deblur')
    model, _ = load_exported_model(find_weights('docdiff-deblur'))
    untiled = restore_pages(model, [image], 'deblur', 5)[0]
    model.tile = 384
    assert compute_psnr(restore_pages(model, [image], 'deblur', 5)[0], untiled) > 40
    assert compute_psnr(enhance_image('deblur', image), untiled) > 40


def test_refine_only_reduces_edge_error_of_blurred_input():
    clean = generate_pair('denoise')[1]
    blurred = cv2.GaussianBlur(clean, (0, 0), 1)
    refined = enhance_image('deblur', blurred, refine_only=True)
    assert compute_edge_error(refined, clean) < 0.8 * compute_edge_error(blurred, clean)


def test_output_preserves_container_size_and_resolution(tmp_path, capsys):
    input_directory = tmp_path / 'in'
    output_directory = tmp_path / 'out'
    input_directory.mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: rotate 90 degrees clockwise.
    IMAGE.save(input_directory / 'photo.JPG', dpi=(300, 150), exif=exif)
    IMAGE.save(
        input_directory / 'fax.tiff',
        save_all=True,
        append_images=[IMAGE.rotate(90, expand=True)],
        dpi=(204, 98),
    )
    IMAGE.save(input_directory / 'one.tif')
    (input_directory / 'report.pdf').write_bytes(make_table_pdf(pages=3))
    (input_directory / 'truncated.tif').write_bytes(
        (input_directory / 'fax.tiff').read_bytes()[:-5000]
    )
    assert (
        run_enhance_command(
            input_directory, output_directory, 'binarize', '--dpi', '72', '--pages', '1-2'
        )
        == 1
    )
    assert 'truncated.tif: page 2: the image is corrupt' in capsys.readouterr().err
    assert sorted(path.name for path in output_directory.glob('[!.]*')) == [
        'fax.tiff',
        'one.png',
        'photo.png',
        'report.pdf',
        'truncated.tif',
    ]
    (photo,) = read_pages(output_directory / 'photo.png')
    (single_page,) = read_pages(output_directory / 'one.png')
    assert photo.image.shape[:2] == IMAGE.size
    assert photo.dpi == pytest.approx((150, 300), abs=0.1)
    assert single_page.dpi is None
    assert set(np.unique(single_page.image)) == {0, 255}
    assert [
        (page.image.shape[:2], page.dpi) for page in read_pages(output_directory / 'fax.tiff')
    ] == [
        (IMAGE.size[::-1], (204, 98)),
        (IMAGE.size, (204, 98)),
    ]
    assert [page.get_size() for page in pdfium.PdfDocument(output_directory / 'report.pdf')] == [
        (612, 792)
    ] * 3


def write_scanned_pdf(path, password=None):
    """Write two noisy 300 dpi scans and a born-digital page."""
    pixels = np.random.default_rng(0).integers(200, 256, (90, 120), dtype=np.uint8)
    scan = Image.fromarray(pixels)
    scan.save(path, save_all=True, append_images=[scan], resolution=300)
    with pikepdf.open(path, allow_overwriting_input=True) as document:
        document.add_blank_page(page_size=(30, 20))
        document.save(encryption=password and pikepdf.Encryption(owner=password))


def read_scan_formats(path, password=''):
    with pikepdf.open(path, password=password) as document:
        return [
            [(image.Width, image.BitsPerComponent) for image in page.get_images().values()]
            for page in document.pages
        ]


def test_command_edits_selected_scans_of_encrypted_pdf(tmp_path, capsys):
    write_scanned_pdf(tmp_path / 'a.pdf', 'secret')
    options = ['--pages', '2-', '--vis']
    for _ in range(2):  # The second run must not take the first one's result as an input.
        assert run_enhance_command(tmp_path, tmp_path / 'out', 'binarize', *options) == 0
        assert capsys.readouterr().err == (
            f'{tmp_path / "a.pdf"}: page 3: left unchanged, because no image is a scan\n'
        )
    assert read_scan_formats(tmp_path / 'out/a.pdf', 'secret') == [[(120, 8)], [(120, 1)], []]
    names = sorted(path.name for path in tmp_path.glob('out/[!.]*'))
    assert names == ['a.page2.vis.png', 'a.page3.vis.png', 'a.pdf']


def test_call_returns_rendered_pages_and_saves_edited_pdf(tmp_path):
    write_scanned_pdf(tmp_path / 'a.pdf')
    inferencer = EnhanceInferencer('binarize', steps=0)
    results = inferencer((tmp_path / 'a.pdf').read_bytes(), tmp_path, save_pred=True, dpi=150)
    image = results['predictions'][0]['pages'][0]['image']
    assert (image.mode, image.width) == ('1', 60)
    assert read_scan_formats(tmp_path / 'preds/0.pdf') == [[(120, 1)], [(120, 1)], []]


def test_modes_keep_separate_results(tmp_path):
    IMAGE.resize((60, 20)).save(tmp_path / 'a.png')
    for mode in ('seal', 'watermark', 'seal'):
        assert run_enhance_command(tmp_path / 'a.png', tmp_path / 'out', mode) == 0
    assert sorted(path.name for path in tmp_path.glob('out/[!.]*')) == ['a.png', 'a.png.png']


@pytest.mark.parametrize('is_edited', [False, True])
def test_result_without_manifest_is_replaced_only_if_reproduced(tmp_path, is_edited):
    input_path = tmp_path / 'a.png'
    output_path = tmp_path / 'out/a.png'
    output_path.parent.mkdir()
    IMAGE.resize((60, 20)).save(input_path)
    (page,) = EnhanceInferencer('seal', steps=0).run(input_path)
    image = ImageOps.mirror(page.content) if is_edited else page.content
    write_pages(output_path, [image], InputFile(input_path, 'a.png').get_source_hash(output_path))
    assert run_enhance_command(input_path, output_path.parent, 'seal', '--steps', '0') == 0
    assert (tmp_path / 'out/a.png.png').exists() == is_edited


def test_rerun_overwrites_only_its_own_outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('other').mkdir()
    for name in ('a.png', 'b.png', 'other/a.png', 'other/b.jpg'):
        IMAGE.resize((60, 20)).save(name)

    def list_written_files(source, *options):
        previous_inodes = {path: path.stat().st_ino for path in Path().glob('[!.]*.*')}
        assert run_enhance_command(source, '.', 'seal', *options) == 0
        return sorted(
            path.name
            for path in Path().glob('[!.]*.*')
            if previous_inodes.get(path) != path.stat().st_ino
        )

    assert list_written_files('a.png') == list_written_files('a.png') == ['a.png.png']
    assert list_written_files('other', '--vis') == [
        'a.png-2.page1.vis.png', 'a.png-2.png', 'b.jpg.page1.vis.png', 'b.jpg.png'
    ]  # fmt: skip
    shutil.rmtree('other')
    assert list_written_files('.') == ['a.png-2.png.png', 'a.png.png', 'b.jpg.png.png', 'b.png.png']


def test_outputs_inside_input_directory_are_not_reprocessed(tmp_path):
    IMAGE.resize((60, 20)).save(tmp_path / 'a.png')
    for _ in range(3):
        assert run_enhance_command(tmp_path, tmp_path / 'out') == 0
    assert sorted(tmp_path.rglob('*.png')) == [tmp_path / 'a.png', tmp_path / 'out/a.png']


def test_invalid_options_raise_input_error():
    with pytest.raises(OptionError, match=r"trained for \(deblur\), got 'seal'"):
        EnhanceInferencer('seal', 'docdiff-deblur')
    with pytest.raises(InputError, match='a model for table'):
        EnhanceInferencer('seal', 'lgpma')
    with pytest.raises(OptionError, match='steps must be'):
        EnhanceInferencer('seal', steps=101)


def test_command_does_not_import_torch_with_cached_onnx(tmp_path):
    EnhanceInferencer('seal', device='cpu')
    IMAGE.save(tmp_path / 'a.png')
    script = (
        'import sys; from docmm.cli import main; main(sys.argv[1:]); print("torch" in sys.modules)'
    )
    options = ['--out', tmp_path / 'out', '--mode', 'seal', '--device', 'cpu']
    output = run_python('-c', script, 'enhance', tmp_path / 'a.png', *options)
    assert output.endswith('1 of 1 files\nFalse\n')


def test_fine_tuning_on_paired_directories_exports_matching_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    image, target = (Image.fromarray(pixels[60:260, 60:260]) for pixels in generate_pair('deblur'))
    Path('blurred').mkdir()
    Path('sharp').mkdir()
    image.save('blurred/One_blur.PNG')
    target.save('sharp/one_orig.bmp')
    image.save('blurred/alone.png')
    image.save('blurred/small.png')
    target.resize((9, 9)).save('sharp/small.png')
    options = ['--images', 'blurred', '--out', 'store']
    assert main(['data', 'convert', 'deblur-pairs', 'sharp', *options]) == 1
    assert capsys.readouterr().err.splitlines()[:2] == [
        'blurred/alone.png: found no target with a matching name',
        'blurred/small.png: target: expected the image size 200x200, got 9x9',
    ]
    assert main(['data', 'browse', 'store', '--out', 'samples']) == 0
    Path('mine.py').write_text(
        f'_base_ = {str(ROOT / "configs/enhance/docdiff/docdiff_tiny_deblur.py")!r}\n'
        "load_from = 'docmm://docdiff-deblur'\n"
        "train_dataloader = dict(batch_size=2, dataset=dict(ann_file='store'))\n"
        "val_dataloader = test_dataloader = dict(dataset=dict(ann_file='store'))\n"
        'train_cfg = dict(max_iters=4)\n'
    )
    launch.run_training(['mine.py'])
    checkpoint = 'work_dirs/mine/iter_4.pth'
    ocr_options = ['--cfg-options', 'test_evaluator.ocr=True'] if shutil.which('tesseract') else []
    scores = launch.run_testing(
        ['mine.py', checkpoint, '--show-dir', 'visualizations', *ocr_options]
    )
    assert scores['enhance/deblur_psnr'] > compute_psnr(np.asarray(image), np.asarray(target)) + 2
    assert ('enhance/deblur_cer_after' in scores) == bool(ocr_options)
    assert main(['export', 'mine.py', checkpoint, '--out', 'mine.safetensors']) == 0
    result = enhance_image('deblur', np.asarray(image), model='mine.safetensors')
    assert compute_psnr(result, np.asarray(target)) == pytest.approx(
        scores['enhance/deblur_psnr'], abs=0.1
    )


def test_clean_pages_converter_reads_all_pages_and_reports_empty_file(tmp_path, capsys):
    (tmp_path / 'a.pdf').write_bytes(make_table_pdf(pages=2))
    (tmp_path / 'b.png').touch()
    store = tmp_path / 'store'
    assert main(['data', 'convert', 'clean-pages', str(tmp_path), '--out', str(store)]) == 1
    captured = capsys.readouterr()
    assert '2 records' in captured.out
    assert 'b.png: the file is empty' in captured.err


def test_binarization_reaches_f_measure_on_real_pages(real_data, tmp_path):
    labels = real_data / 'dibco/dev'
    store = tmp_path / 'store'
    assert main(['data', 'convert', 'dibco', str(labels), '--out', str(store)]) == 0
    config = ROOT / 'configs/enhance/docdiff/docdiff_tiny_binarize.py'
    arguments = [str(config), 'docmm://docdiff-binarize', '--work-dir', str(tmp_path)]
    options = ['--cfg-options', f'test_dataloader.dataset.ann_file={store}']
    metrics = launch.run_testing([*arguments, *options])
    assert metrics['enhance/binarize_f'] >= 0.9
