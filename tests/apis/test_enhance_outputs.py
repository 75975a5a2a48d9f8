"""The files that enhancement saves for corrupt pages, passwords and previous results."""

import re
import shutil
from pathlib import Path

import numpy as np
import pikepdf
import pytest
from PIL import Image
from support import run_python

from docmm.apis import EnhanceInferencer
from docmm.cli import main
from docmm.io.inputs import InputFile

SCANS = [
    Image.linear_gradient('L').resize((width, 40)).point(lambda value: 128 + value // 2)
    for width in (60, 61, 62)
]
ARGUMENTS = ['enhance', 'a.pdf', '--out', 'out', '--mode', 'binarize', '--steps', '0']


@pytest.fixture(autouse=True)
def create_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SCANS[0].save('a.pdf', save_all=True, append_images=SCANS[1:], resolution=72)


def read_bit_depths(password=''):
    with pikepdf.open('out/a.pdf', password=password) as document:
        return [
            [image.BitsPerComponent for image in page.get_images().values()]
            for page in document.pages
        ]


def list_outputs():
    return sorted(path.name for path in Path('out').glob('[!.]*'))


def remove_first_page_object():
    content = Path('a.pdf').read_bytes()
    Path('a.pdf').write_bytes(re.sub(rb'/Kids \[ \d', b'/Kids [ 0', content))


@pytest.mark.parametrize(
    ('options', 'status', 'expected'),
    [(['--vis'], 1, [[], [1], [1]]), (['--pages', '2'], 0, [[], [1], [8]])],
)
def test_missing_page_object_does_not_renumber_pages(options, status, expected):
    remove_first_page_object()
    assert main([*ARGUMENTS, *options]) == status
    assert read_bit_depths() == expected


def test_qpdf_repairs_are_not_printed():
    remove_first_page_object()
    script = (
        'import sys; sys.stderr = sys.stdout; from docmm.io.pdf_document import open_pdf; '
        'open_pdf(open(sys.argv[1], "rb"))'
    )
    assert run_python('-c', script, Path('a.pdf').absolute()) == ''


@pytest.mark.parametrize('is_image', [False, True])
def test_page_with_corrupt_stream_is_reported(capsys, is_image):
    with pikepdf.open('a.pdf', allow_overwriting_input=True) as document:
        page = document.pages[1]
        stream = page.Resources.XObject.image if is_image else page.Contents
        stream.write(b'corrupt', filter=pikepdf.Name('/DCTDecode' if is_image else '/FlateDecode'))
        document.add_blank_page(page_size=(9, 9))
        document.save()
    assert main(ARGUMENTS) == 1
    assert re.findall(r'page (\d): the page is corrupt', capsys.readouterr().err) == ['2']
    assert read_bit_depths() == [[1], [8], [1], []]


def test_scan_that_runs_out_of_memory_is_named_and_others_are_saved(monkeypatch, capsys):
    def enhance_or_fail(self, image):
        if image.shape[1] == 61:
            raise MemoryError
        return image[..., 0] > 200

    monkeypatch.setattr(EnhanceInferencer, '_enhance_image', enhance_or_fail)
    assert main(ARGUMENTS) == 1
    captured = capsys.readouterr()
    assert captured.err == 'a.pdf: page 2: out of memory\n'
    assert captured.out.endswith('1 of 1 files; 1 incomplete\n')
    assert read_bit_depths() == [[1], [8], [1]]


def test_oversized_page_does_not_affect_other_pages(capsys):
    with pikepdf.open('a.pdf', allow_overwriting_input=True) as document:
        document.pages[0].MediaBox = [0, 0, 14400, 3]
        document.save()
    sizes = set()
    for pages in ('1-2', '2'):
        assert main([*ARGUMENTS, '--vis', '--pages', pages]) == 0
        with Image.open('out/a.page2.vis.png') as image:
            sizes.add(image.size)
    assert len(sizes) == 1
    assert 'too large' not in capsys.readouterr().err


@pytest.mark.parametrize(('revision', 'encoding'), [(4, 'latin-1'), (6, 'utf-8')])
def test_non_ascii_password_opens_pdf(revision, encoding):
    with pikepdf.open('a.pdf', allow_overwriting_input=True) as document:
        document.save(encryption=pikepdf.Encryption(user='clé', owner='owner', R=revision))
    assert main([*ARGUMENTS, '--password', 'clé']) == 0
    assert read_bit_depths('clé'.encode(encoding)) == [[1]] * 3


def test_call_does_not_read_its_previous_outputs():
    Path('sub').mkdir()
    SCANS[0].save('sub/b.png')
    inferencer = EnhanceInferencer('binarize', steps=0)
    for _ in range(2):
        assert len(inferencer('.', 'out', save_pred=True, dpi=72)['predictions']) == 2
    assert sorted(path.name for path in Path('out/preds').rglob('*.*')) == ['a.pdf', 'b.png']


def test_result_without_manifest_is_replaced_but_copy_of_input_is_not():
    for _ in range(2):
        assert main(ARGUMENTS) == 0
        shutil.rmtree('out/.docmm')
    assert list_outputs() == ['a.pdf']
    with pikepdf.new() as document:
        document.add_blank_page(page_size=(9, 9))
        document.save('a.pdf')
    shutil.copy('a.pdf', 'out/a.pdf')
    assert main(ARGUMENTS) == 0
    assert list_outputs() == ['a.pdf', 'a.pdf.pdf']


@pytest.mark.parametrize('change', [None, 'pixels', 'rewritten', 'pages'])
def test_released_pdf_is_replaced_only_if_unmodified_and_reproduced(change):
    pages = EnhanceInferencer('binarize', steps=0).run('a.pdf', dpi=100)
    Path('out').mkdir()
    with pikepdf.new() as document:
        for page in pages:
            pixels = np.asarray(page.content) ^ (change == 'pixels')
            image = document.make_stream(
                np.packbits(pixels, axis=1).tobytes(),
                Subtype=pikepdf.Name.Image,
                ColorSpace=pikepdf.Name.DeviceGray,
                BitsPerComponent=1,
                Width=page.width,
                Height=page.height,
            )
            document.add_blank_page().Resources.XObject = pikepdf.Dictionary(image=image)
        document.save('out/a.pdf')
    if change != 'rewritten':
        source_hash = InputFile(Path('a.pdf'), 'a.pdf').get_source_hash(Path('out/a.pdf'))
        content = Path('out/a.pdf').read_bytes()
        Path('out/a.pdf').write_bytes(f'%PDF-1.4\n% {source_hash}\n'.encode() + content)
    assert main([*ARGUMENTS, '--pages', '1-2' if change == 'pages' else '1-']) == 0
    assert list_outputs() == (['a.pdf', 'a.pdf.pdf'] if change else ['a.pdf'])
