import io
import itertools
from contextlib import closing

import numpy as np
import pikepdf
import pypdfium2 as pdfium
import pytest
from pikepdf import Array, Dictionary, Name
from PIL import Image

from docmm.errors import DecodeError
from docmm.exporters.pdf_editor import PdfEditor

WIDTH = 48
HEIGHT = 64
PIXELS = np.random.default_rng(0).integers(200, 250, (HEIGHT, WIDTH, 3), dtype=np.uint8)
DRAW_SCAN = 'q 48 0 0 64 0 0 cm /Scan Do Q '
DRAW_TEXT = 'BT /Font 9 Tf 2 30 Td (Total) Tj ET '


def invert_pixels(pixels):
    return 255 - pixels


def make_image(document, pixels=PIXELS, **entries):
    data = pixels.tobytes()
    if pixels.dtype == bool:
        entries |= {'ImageMask': True, 'BitsPerComponent': 1}
        data = np.packbits(~pixels, axis=1).tobytes()
    else:
        color_space = Name.DeviceRGB if pixels.ndim == 3 else Name.DeviceGray
        entries |= {'ColorSpace': color_space, 'BitsPerComponent': 8}
    height, width = pixels.shape[:2]
    return document.make_stream(data, Subtype=Name.Image, Width=width, Height=height, **entries)


def add_page(document, content=DRAW_SCAN, size=(WIDTH, HEIGHT), **xobjects):
    page = document.add_blank_page(page_size=size)
    font = Dictionary(Type=Name.Font, Subtype=Name.Type1, BaseFont=Name.Helvetica)
    page.Contents = document.make_stream(content.encode())
    page.Resources = Dictionary(
        XObject=Dictionary(**xobjects or {'Scan': make_image(document)}),
        Font=Dictionary(Font=font),
        ExtGState=Dictionary(Multiply=Dictionary(BM=Name.Multiply)),
    )
    return page


def serialize_document(document, **options):
    stream = io.BytesIO()
    document.save(stream, **options)
    return stream.getvalue()


def render_page(source, index=0, scale=1):
    if isinstance(source, pikepdf.Pdf):
        source = serialize_document(source)
    with closing(pdfium.PdfDocument(source)) as document:
        return np.array(document[index].render(scale).to_pil().convert('RGB'))


@pytest.fixture
def document():
    with pikepdf.new() as document:
        yield document


@pytest.fixture
def edit_pdf(tmp_path):
    """Return a function that returns the edited PDF, the transform's inputs and the messages."""

    def edit_pdf(source, indices=(0,), transform=invert_pixels, password=''):
        if isinstance(source, pikepdf.Pdf):
            source = serialize_document(source)
        inputs = []
        messages = []
        with closing(PdfEditor(source, tmp_path, password)) as editor:
            for index in indices:
                messages += editor.transform_page(
                    index, lambda pixels: inputs.append(pixels) or transform(pixels)
                )
            messages += editor.save(tmp_path / 'edited.pdf')
        return (tmp_path / 'edited.pdf').read_bytes(), inputs, messages

    return edit_pdf


@pytest.mark.parametrize('password', ['', 'user'])
def test_everything_but_selected_scans_is_kept(document, edit_pdf, password):
    page = add_page(document, f'{DRAW_SCAN} 3 Tr {DRAW_TEXT}')
    other_page = add_page(document)
    link = Dictionary(Subtype=Name.Link, Rect=[0, 0, 9, 9], Dest=[other_page.obj, Name.Fit])
    field = document.make_indirect(
        Dictionary(Subtype=Name.Widget, FT=Name.Tx, T='name', V='Ada', Rect=[0, 0, 9, 9])
    )
    page.Annots = Array([link, field])
    document.Root.AcroForm = Dictionary(Fields=[field], SigFlags=3)
    document.docinfo['/Title'] = 'Report'
    document.Root.Metadata = document.make_stream(b'<x/>', Type=Name.Metadata)
    document.attachments['a.txt'] = pikepdf.AttachedFileSpec(document, b'attached')
    with document.open_outline() as outline:
        outline.root.append(pikepdf.OutlineItem('Chapter', 1))
    encryption = pikepdf.Encryption('owner', password, allow=pikepdf.Permissions(extract=False))
    source = serialize_document(document, encryption=encryption, fix_metadata_version=False)

    output, _, messages = edit_pdf(source, password=password)

    assert messages == ['the digital signatures of the PDF are no longer valid']
    with pikepdf.open(io.BytesIO(output), password='owner') as edited:
        first, second = edited.pages
        assert edited.is_encrypted
        assert not edited.allow.extract
        assert edited.docinfo.Title == 'Report'
        assert edited.Root.Metadata.read_bytes() == b'<x/>'
        assert edited.attachments['a.txt'].get_file().read_bytes() == b'attached'
        assert edited.Root.Outlines.First.Dest[0].objgen == second.obj.objgen
        assert first.Annots[0].Dest[0].objgen == second.obj.objgen
        assert edited.Root.AcroForm.Fields[0].objgen == first.Annots[1].objgen
        assert first.Resources.XObject.Scan.read_bytes() == invert_pixels(PIXELS).tobytes()
        assert second.Resources.XObject.Scan.read_bytes() == PIXELS.tobytes()
    with closing(pdfium.PdfDocument(output, password=password or None)) as edited:
        assert edited[0].get_textpage().get_text_bounded() == 'Total'


@pytest.mark.parametrize('mode', ['RGB', 'L', '1'])
def test_scan_is_stored_losslessly_at_its_own_resolution(document, edit_pdf, mode):
    pixels = np.random.default_rng(1).integers(256, size=(211, 133, 3), dtype=np.uint8)
    expected = np.asarray(Image.fromarray(pixels).convert(mode))
    add_page(document, Scan=make_image(document, pixels))
    output, (received,), messages = edit_pdf(document, transform=lambda _: expected)
    assert np.array_equal(received, pixels)
    assert messages == []
    with pikepdf.open(io.BytesIO(output)) as edited:
        image = pikepdf.PdfImage(edited.pages[0].Resources.XObject.Scan).as_pil_image()
        assert np.array_equal(image, expected)
    assert edit_pdf(document, transform=lambda _: expected)[0] == output


@pytest.mark.parametrize('mode', ['1', 'P', 'CMYK'])
def test_compressed_scan_is_decoded(edit_pdf, mode):
    stream = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(stream, 'PDF', resolution=72)
    output, _, messages = edit_pdf(stream.getvalue())
    assert messages == []
    assert np.array_equal(render_page(output), invert_pixels(render_page(stream.getvalue())))


@pytest.mark.parametrize('rotation', [0, 90, 180, 270])
def test_transform_receives_scan_as_displayed(edit_pdf, rotation):
    for x_sign, y_sign, is_transposed in itertools.product((1, -1), (1, -1), (False, True)):
        document = pikepdf.new()
        width, height = (HEIGHT, WIDTH) if is_transposed else (WIDTH, HEIGHT)
        matrix = '0 48 64 0' if is_transposed else '48 0 0 64'
        flip = f'{x_sign} 0 0 {y_sign} {width * (x_sign < 0)} {height * (y_sign < 0)}'
        add_page(document, f'{flip} cm {matrix} 0 0 cm /Scan Do', (width, height)).Rotate = rotation
        output, (received,), _ = edit_pdf(document)
        assert np.array_equal(received, render_page(document))
        assert np.array_equal(render_page(output), invert_pixels(received))


@pytest.mark.parametrize('has_own_resources', [False, True])
def test_shared_form_and_image_change_only_on_selected_pages(document, edit_pdf, has_own_resources):
    scan = make_image(document)
    form = document.make_stream(
        b'24 0 0 32 0 0 cm /Scan Do', Subtype=Name.Form, BBox=[0, 0, 24, 32]
    )
    form.Matrix = [2, 0, 0, 2, 0, 0]
    xobjects = {'Form': form, 'Scan': scan}
    if has_own_resources:
        form.Resources = Dictionary(XObject=Dictionary(Scan=scan))
    resources = document.make_indirect(Dictionary(XObject=Dictionary(**xobjects)))
    for _ in range(3):
        add_page(document, '/Form Do').Resources = resources
    output, inputs, _ = edit_pdf(document, [0, 2])
    assert len(inputs) == 1
    for index, expected in enumerate([invert_pixels(PIXELS), PIXELS, invert_pixels(PIXELS)]):
        assert np.array_equal(render_page(output, index), expected)
    with pikepdf.open(io.BytesIO(edit_pdf(document, range(3))[0])) as edited:
        streams = [item for item in edited.objects if isinstance(item, pikepdf.Stream)]
        assert PIXELS.tobytes() not in [stream.read_bytes() for stream in streams]


@pytest.mark.parametrize('seed', range(4))
def test_strips_and_tiles_are_transformed_as_one_image(document, edit_pdf, seed):
    rng = np.random.default_rng(seed)
    rows = [0, *sorted(rng.choice(range(4, HEIGHT, 4), 3, replace=False)), HEIGHT]
    columns = [0, 20, WIDTH] if seed % 2 else [0, WIDTH]
    content = ''
    images = {}
    for (top, bottom), (left, right) in itertools.product(
        *map(itertools.pairwise, (rows, columns))
    ):
        name = f'Tile{len(images)}'
        images[name] = make_image(document, PIXELS[top:bottom, left:right])
        content += f'q {right - left} 0 0 {bottom - top} {left} {HEIGHT - bottom} cm /{name} Do Q '
    add_page(document, content, **images)
    output, (received,), messages = edit_pdf(document)
    assert np.array_equal(received, PIXELS)
    assert np.array_equal(render_page(output), invert_pixels(PIXELS))
    assert messages == []


def test_separate_scans_are_each_replaced(document, edit_pdf):
    content = f'{DRAW_SCAN} q 48 0 0 64 60 0 cm /Second Do Q'
    second = make_image(document, PIXELS[::2, ::2])
    add_page(document, content, (108, HEIGHT), Scan=make_image(document), Second=second)
    _, inputs, messages = edit_pdf(document)
    assert [pixels.shape for pixels in inputs] == [(64, 48, 3), (32, 24, 3)]
    assert messages == []


@pytest.mark.parametrize('mask_key', [None, 'Mask', 'SMask'])
def test_mrc_layers_are_merged_at_their_highest_resolution(document, edit_pdf, mask_key):
    mask = np.random.default_rng(0).random((2 * HEIGHT, 2 * WIDTH)) < 0.2
    layer = make_image(document, mask * np.uint8(255) if mask_key == 'SMask' else mask)
    if mask_key:
        layer = make_image(document, np.full((8, 6, 3), (0, 0, 255), np.uint8), **{mask_key: layer})
    background = make_image(document, np.full((16, 12), 220, np.uint8))
    content = f'{DRAW_SCAN} 0 0 1 rg 48 0 0 64 0 0 cm /Layer Do'
    add_page(document, content, Scan=background, Layer=layer)
    output, (received,), messages = edit_pdf(document)
    assert messages == []
    assert np.array_equal(received, np.where(mask[..., None], (0, 0, 255), 220))
    assert np.array_equal(render_page(output, scale=2), invert_pixels(received))


@pytest.mark.parametrize('layer_matrix', ['48 0 0 64.05 0 -0.03', '47.96 0 0 64 0.02 0'])
def test_slightly_misaligned_layer_is_not_resampled(document, edit_pdf, layer_matrix):
    mask = np.random.default_rng(0).random((481, 362)) < 0.2
    background = make_image(document, np.full((160, 120), 220, np.uint8))
    content = f'{DRAW_SCAN} {layer_matrix} cm /Layer Do'
    add_page(document, content, Scan=background, Layer=make_image(document, mask))
    _, (received,), _ = edit_pdf(document)
    assert np.array_equal(received[..., 0], np.where(mask, 0, 220))


def test_inline_scan_is_replaced(document, edit_pdf):
    data = PIXELS.tobytes().hex()
    add_page(document, f'48 0 0 64 0 0 cm BI /W 48 /H 64 /BPC 8 /CS /RGB /F /AHx ID {data}> EI')
    assert np.array_equal(render_page(edit_pdf(document)[0]), invert_pixels(PIXELS))


def test_stencil_scan_on_white_background_is_replaced(document, edit_pdf):
    mask = PIXELS[..., 0] > 240
    add_page(document, f'1 g 0 0 48 64 re f 0 g {DRAW_SCAN}', Scan=make_image(document, mask))
    output, _, _ = edit_pdf(document)
    assert np.array_equal(render_page(output)[..., 0] == 255, mask)


def test_visible_text_above_scan_is_kept_and_reported(document, edit_pdf):
    add_page(document, f'{DRAW_SCAN} 1 0 0 rg {DRAW_TEXT}')
    output, _, messages = edit_pdf(document)
    assert render_page(output, scale=4)[..., 0].max() == 255
    assert messages == ['visible text above the scan was left unchanged']


@pytest.mark.parametrize('cover', ['0 g 8 8 16 16 re f', '16 0 0 16 8 8 cm /Patch Do'])
def test_covered_content_stays_covered(document, edit_pdf, cover):
    patch = make_image(document, np.zeros((4, 4), np.uint8))
    add_page(document, DRAW_TEXT + DRAW_SCAN + cover, Scan=make_image(document), Patch=patch)
    expected = invert_pixels(PIXELS)
    expected[40:56, 8:24] = 0
    assert np.array_equal(render_page(edit_pdf(document)[0]), expected)


@pytest.mark.parametrize(
    ('content', 'reason'),
    [
        (DRAW_TEXT, 'no image is a scan'),
        (f'{DRAW_TEXT} 8 0 0 8 0 0 cm /Scan Do', 'no image is a scan'),
        (f'{DRAW_TEXT * 30} 48 0 0 20 0 0 cm /Scan Do', 'no image is a scan'),
        ('0 0 0 0 0 0 cm /Scan Do', 'no image is a scan'),
        (f'{DRAW_SCAN.replace("Scan", "Dark")} 1 g {DRAW_TEXT}', 'background of visible text'),
        (DRAW_TEXT + DRAW_SCAN.replace('Scan', 'Keyed'), 'above other content'),
        (DRAW_TEXT + DRAW_SCAN.replace('Scan', 'Stencil'), 'above other content'),
        (f'{DRAW_TEXT} /Multiply gs {DRAW_SCAN}', 'above other content'),
        (f'{DRAW_SCAN} 0 0 9 9 re f 48 0 0 64 0 0 cm /Stencil Do', 'cannot be merged'),
        (f'{DRAW_SCAN} 0 0 48 32 re W n 48 0 0 64 0 0 cm /Stencil Do', 'cannot be merged'),
        (f'{DRAW_SCAN} /OC /L BDC 48 0 0 64 0 0 cm /Stencil Do EMC', 'cannot be merged'),
        (DRAW_SCAN.replace('Scan', 'Corrupt'), 'cannot be decoded'),
        (DRAW_SCAN.replace('Scan', 'Huge'), 'exceeds the limit'),
        ('/Recursive Do', 'too complex'),
        (f'1 0 cm {DRAW_SCAN}', 'malformed'),
    ],
)
def test_page_without_replaceable_scan_is_unchanged(document, edit_pdf, content, reason):
    huge = make_image(document)
    huge.Width = huge.Height = 100_000
    add_page(
        document,
        content,
        Scan=make_image(document),
        Dark=make_image(document, invert_pixels(PIXELS)),
        Keyed=make_image(document, Mask=[200, 220] * 3),
        Stencil=make_image(document, PIXELS[..., 0] > 240),
        Corrupt=make_image(document, Filter=Name.DCTDecode),
        Huge=huge,
        Recursive=document.make_stream(b'/Recursive Do', Subtype=Name.Form, BBox=[0, 0, 9, 9]),
    )
    source = serialize_document(document)
    output, _, (message,) = edit_pdf(source)
    assert reason in message
    assert output == source


def test_new_images_are_read_from_disk_on_save(document, tmp_path):
    add_page(document)
    with closing(PdfEditor(serialize_document(document), tmp_path)) as editor:
        editor.transform_page(0, invert_pixels)
        (data_path,) = tmp_path.iterdir()
        data_path.write_bytes(b'read on save')
        editor.save(tmp_path / 'edited.pdf')
    assert b'read on save' in (tmp_path / 'edited.pdf').read_bytes()


def test_corrupt_pdf_raises_decode_error(tmp_path):
    with pytest.raises(DecodeError, match='corrupt'):
        PdfEditor(b'%PDF-1.7', tmp_path)
