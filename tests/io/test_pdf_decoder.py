import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pikepdf
import pytest
from support import make_table_pdf

from docmm.errors import DecodeError, PartialResultError
from docmm.io import pdf_decoder
from docmm.io.pages import read_image, read_pages


def open_table_pdf(page_count=1):
    return pikepdf.open(io.BytesIO(make_table_pdf(pages=page_count)))


def encode_pdf(document, **options):
    stream = io.BytesIO()
    document.save(stream, **options)
    return stream.getvalue()


def make_scan_pdf(pixels, page_size, image_size, offset=(0, 0), rotation=0, is_in_form=False):
    document = pikepdf.new()
    page = document.add_blank_page(page_size=page_size)
    image = document.make_stream(
        pixels.tobytes(),
        Subtype=pikepdf.Name.Image,
        Width=pixels.shape[1],
        Height=pixels.shape[0],
        ColorSpace=pikepdf.Name.DeviceGray,
        BitsPerComponent=8,
    )
    content = b'%.2f 0 0 %.2f %.2f %.2f cm /Scan Do' % (*image_size, *offset)
    resources = {'/XObject': {'/Scan': image}}
    if is_in_form:
        form = document.make_stream(
            content,
            Subtype=pikepdf.Name.Form,
            BBox=[0, 0, *page_size],
            Matrix=[2, 0, 0, 2, 0, 0],
            Resources=resources,
        )
        content = b'0.5 0 0 0.5 0 0 cm /Form Do'
        resources = {'/XObject': {'/Form': form}}
    page.Contents = document.make_stream(content)
    page.Resources = resources
    page.Rotate = rotation
    return encode_pdf(document, compress_streams=False)


@pytest.mark.parametrize('shape', [(2339, 1654), (2338, 1653)])
@pytest.mark.parametrize('page_size', [(595, 842), (595.28, 841.89), (595.44, 842.04)])
def test_a4_scan_is_not_resampled(shape, page_size):
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    assert np.array_equal(read_image(make_scan_pdf(pixels, page_size, page_size))[..., 0], pixels)


@pytest.mark.parametrize('seed', range(24))
def test_scan_is_not_resampled_at_any_size_rotation_or_offset(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(255, size=rng.integers(200, 400, 2), dtype=np.uint8)
    dpi = rng.choice([150, 200, 300])
    image_size = np.multiply(pixels.shape[::-1], 72 / dpi)
    offset = rng.uniform(5, 30, 2) * rng.integers(2)
    page_size = (image_size + 2 * offset).round(2).tolist()
    content = make_scan_pdf(pixels, page_size, image_size, offset, seed % 4 * 90, seed % 3 == 0)
    (page,) = read_pages(content, dpi)
    gray = np.rot90(page.image[..., 0], seed % 4)
    assert np.array_equal(gray[np.ix_((gray < 255).any(1), (gray < 255).any(0))], pixels)


@pytest.mark.parametrize(
    'options',
    [
        {},
        {'object_stream_mode': pikepdf.ObjectStreamMode.generate},
        {
            'object_stream_mode': pikepdf.ObjectStreamMode.generate,
            'encryption': pikepdf.Encryption(owner='owner', R=4),
        },
    ],
)
def test_user_unit_scales_its_page(tmp_path, options):
    document = open_table_pdf(3)
    document.pages[1].UserUnit = 10
    document.pages[2].UserUnit = pikepdf.Name.Invalid
    document.save(tmp_path / 'a.pdf', **options)
    pages = list(read_pages(tmp_path / 'a.pdf', 10))
    assert [page.image.shape[:2] for page in pages] == [(110, 85), (1100, 850), (110, 85)]
    assert pages[1].dpi == pytest.approx((10, 10))


def test_oversized_page_is_rendered_smaller_with_warning(monkeypatch):
    monkeypatch.setattr(pdf_decoder, '_REDUCED_PIXELS', 1_000_000)
    document = open_table_pdf(3)
    document.pages[0].MediaBox = [0, 0, 14400, 14400]
    document.pages[1].MediaBox = [0, 0, 14400, 10]
    square, strip, letter = read_pages(encode_pdf(document))
    assert square.image.shape == (1000, 1000, 3) and square.dpi == pytest.approx((5, 5))
    assert 'rendered at 5 dpi' in square.warnings[0]
    assert strip.image.shape[1] == 32_000 and strip.warnings
    assert letter.image.shape == (2200, 1700, 3) and not letter.warnings


def test_corrupt_page_is_named_after_other_pages():
    content = make_table_pdf(pages=3)
    assert b'4 0 R  5 0 R' in content or b'4 0 R 5 0 R' in content
    pages = read_pages(content.replace(b' 5 0 R', b' 9 0 R'), 10)
    assert [next(pages).index for _ in range(2)] == [0, 2]
    with pytest.raises(PartialResultError, match=r'^page 2: the page is corrupt$'):
        next(pages)


@pytest.mark.parametrize('revision', [4, 6])
def test_password_opens_encrypted_pdf(revision):
    encryption = pikepdf.Encryption(user='pässword', owner='owner', R=revision)
    content = encode_pdf(open_table_pdf(), encryption=encryption)
    for password in ('pässword', 'owner'):
        (page,) = read_pages(content, 72, with_text_layer=True, password=password)
        assert page.text_layer and page.source == content and page.password == password
        assert password not in repr(page)
    for password, message in ((None, 'needs a password'), ('other', 'password is wrong')):
        with pytest.raises(DecodeError, match=message) as error:
            list(read_pages(content, password=password))
        assert error.value.option == 'password'


def test_password_is_ignored_if_pdf_needs_none():
    content = encode_pdf(open_table_pdf(), encryption=pikepdf.Encryption(owner='owner', R=4))
    (page,) = read_pages(content, 10, password='other')
    assert page.password is None


def test_concurrent_reads_give_identical_pages():
    content = make_table_pdf(pages=3)

    def read_all_pages(_):
        pages = read_pages(content, 72, with_text_layer=True)
        return [(hash(page.image.tobytes()), len(page.text_layer)) for page in pages]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read_all_pages, range(24))) == [read_all_pages(0)] * 24
