import io
import tarfile
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFont
from support import encode_image, make_table_pdf

from docmm.errors import InputError, PartialResultError, UnsupportedFormatError
from docmm.io.pages import read_image, read_pages

FONT = ImageFont.load_default(24)
HEIC_PATH = Path(__file__).parents[1] / 'fixtures/cases/phone-heic.HEIC'


def draw_text(text='Total 1234.56'):
    image = Image.new('L', (200, 48), 255)
    ImageDraw.Draw(image).text((10, 10), text, 0, FONT)
    return image


GRAY = np.array(draw_text())


def assert_close(image, expected=GRAY, tolerance=1):
    assert np.abs(image.astype(int) - np.atleast_3d(expected)).mean() < tolerance


def encode_tiff(*frames):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        for samples, options in frames:
            writer.write(samples, metadata=None, **options)
    return stream.getvalue()


@pytest.mark.parametrize('image_format', ['AVIF', 'GIF', 'JPEG2000', 'PPM'])
@pytest.mark.parametrize('mode', ['L', 'RGB'])
def test_format_is_decoded(image_format, mode):
    assert_close(read_image(encode_image(draw_text().convert(mode), image_format)), tolerance=2)


def test_heic_is_decoded_and_truncated_heic_is_rejected():
    image = read_image(HEIC_PATH)
    assert image.shape == (80, 520, 3) and image.min() < 30 and np.median(image) > 250
    with pytest.raises(InputError):
        read_image(HEIC_PATH.read_bytes()[:2000])


@pytest.mark.parametrize('bit_depth', [8, 10, 12, 14, 16])
@pytest.mark.parametrize('suffix', ['.png', '.tif', '.pnm'])
@pytest.mark.parametrize('channel_count', [1, 3])
def test_16_bit_file_is_scaled_by_used_bit_depth(bit_depth, suffix, channel_count):
    expected = np.dstack([GRAY, GRAY // 2, GRAY // 3][:channel_count])
    samples = np.rint(expected[..., ::-1] / 255 * (2**bit_depth - 1)).astype(np.uint16)
    assert_close(read_image(cv2.imencode(suffix, samples)[1].tobytes()), expected)


@pytest.mark.parametrize(
    'samples', [GRAY / np.float32(250), (GRAY * 257.0 - 32768).astype(np.int16), GRAY * np.int32(4)]
)
def test_float_and_signed_samples_use_full_range(samples):
    assert_close(read_image(encode_tiff((samples, {}))), tolerance=2)


def test_hot_pixel_does_not_turn_10_bit_page_black():
    samples = GRAY * np.uint16(4)
    samples[0, 0] = 65535
    assert np.median(read_image(encode_tiff((samples, {})))) > 120


@pytest.mark.parametrize('byte_order', '<>')
@pytest.mark.parametrize('compression', [None, 'zlib'])
@pytest.mark.parametrize('scale', [np.uint8(1), np.uint16(257), np.float32(1 / 255)])
def test_white_is_zero_tiff_is_not_inverted(scale, compression, byte_order):
    stream = io.BytesIO()
    options = {'photometric': 'miniswhite', 'compression': compression, 'byteorder': byte_order}
    tifffile.imwrite(stream, (255 - GRAY) * scale, **options)
    assert_close(read_image(stream.getvalue()))


@pytest.mark.parametrize('seed', range(20))
def test_text_on_transparent_background_stays_visible(seed):
    rng = np.random.default_rng(seed)
    image = Image.new('RGBA', (400, 200))
    draw = ImageDraw.Draw(image)
    band_level, band_text_level = [(230, 0), (255, 0), (20, 255)][rng.integers(3)]
    draw.rounded_rectangle((0, 0, 399, 80), int(rng.integers(20)), (band_level,) * 3)
    levels = [band_text_level, *rng.choice([0, 60, 255], 2).tolist()]
    for top, level in zip((20, 100, 150), levels, strict=True):
        draw.text((20, top), 'Total 1234.56'[: rng.integers(3, 14)], (level,) * 3, FONT)
    pixels = read_image(encode_image(image))
    for top in (20, 100, 150):
        assert np.ptp(pixels[top : top + 30, 20:200]) > 150


@pytest.mark.parametrize('image_format', ['PNG', 'WEBP', 'GIF', 'AVIF'])
def test_each_frame_is_a_page(image_format):
    frames = [draw_text(text).convert('RGB') for text in ('first', 'the second', '3333333')]
    content = encode_image(
        frames[0], image_format, save_all=True, append_images=frames[1:], lossless=True
    )
    for page, frame in zip(read_pages(content), frames, strict=True):
        assert_close(page.image, np.array(frame), tolerance=2)
    (last_page,) = read_pages(content, pages=[2])
    assert_close(last_page.image, np.array(frames[2]), tolerance=2)


@pytest.mark.parametrize(
    ('image_format', 'options', 'expected'),
    [
        ('PNG', {}, 1),
        ('PNG', {'dpi': (200, 100)}, 0.5),
        ('PNG', {'dpi': (7200, 72)}, 1),
        ('JPEG', {'dpi': (100, 200)}, 2),
        ('TIFF', {'dpi': (200, 100), 'tiffinfo': {274: 6}}, 2),
        ('TIFF', {'x_resolution': 2, 'y_resolution': 1, 'resolution_unit': 1}, 0.5),
    ],
)
def test_pixel_aspect_ratio_is_read(image_format, options, expected):
    (page,) = read_pages(encode_image(draw_text(), image_format, **options))
    assert page.pixel_aspect_ratio == pytest.approx(expected, rel=0.01)


def test_jpeg_preview_is_not_a_page():
    content = encode_image(draw_text(), 'MPO', save_all=True, append_images=[draw_text()])
    assert len(list(read_pages(content))) == 1


def test_tiff_thumbnails_are_not_pages():
    thumbnail = GRAY[::4, ::4], {'subfiletype': 1}
    pages = list(read_pages(encode_tiff(thumbnail, (GRAY, {}), thumbnail, (GRAY, {}))))
    assert [(page.index, len(page.image)) for page in pages] == [(0, 48), (1, 48)]
    (page,) = read_pages(encode_tiff((GRAY, {}), thumbnail))
    assert page.container is None
    assert len(read_image(encode_tiff(thumbnail))) == 12


def test_unsupported_tiff_page_is_named_after_other_pages():
    pages = read_pages(encode_tiff((GRAY, {}), (GRAY.astype(np.complex64), {}), (GRAY, {})))
    assert [next(pages).index for _ in range(2)] == [0, 2]
    with pytest.raises(PartialResultError, match=r'^page 2: '):
        next(pages)


@pytest.mark.parametrize('compression', ['raw', 'tiff_lzw'])
def test_truncated_tiff_keeps_complete_pages_and_raises(compression):
    image = draw_text()
    content = encode_image(
        image, 'TIFF', save_all=True, append_images=[image] * 2, compression=compression
    )
    for length in np.random.default_rng(0).integers(len(content) * 0.4, len(content) - 40, 30):
        pages = read_pages(content[:length])
        assert_close(next(pages).image)
        with pytest.raises(PartialResultError, match='truncated'):
            list(pages)


def test_archive_of_pdfs_is_not_read_as_pdf(tmp_path):
    (tmp_path / 'a.pdf').write_bytes(make_table_pdf())
    with zipfile.ZipFile(tmp_path / 'zip.pdf', 'w') as zip_file:
        zip_file.write(tmp_path / 'a.pdf', 'a.pdf')
    with tarfile.open(tmp_path / 'tar.pdf', 'w', format=tarfile.USTAR_FORMAT) as tar_file:
        tar_file.add(tmp_path / 'a.pdf', 'a.pdf')
    for name in ('zip.pdf', 'tar.pdf'):
        with pytest.raises(UnsupportedFormatError, match='archive'):
            read_image(tmp_path / name)
    assert read_image(b'\n\n' + make_table_pdf()).shape == (2200, 1700, 3)


@pytest.mark.parametrize('image_format', ['AVIF', 'GIF', 'JPEG2000', 'PPM', 'TIFF', 'WEBP', 'HEIF'])
def test_corrupt_file_raises_only_input_error(image_format):
    is_heif = image_format == 'HEIF'
    content = HEIC_PATH.read_bytes() if is_heif else encode_image(draw_text(), image_format)
    rng = np.random.default_rng(0)
    for _ in range(30):
        corrupted = np.frombuffer(content, np.uint8).copy()
        corrupted[rng.integers(300, size=2)] = rng.integers(256, size=2)
        try:
            list(read_pages(corrupted.tobytes()))
        except InputError as error:
            assert '\n' not in str(error)


@pytest.mark.parametrize('big_tiff', [False, True])
@pytest.mark.parametrize('is_oversized', [False, True])
def test_invalid_first_tiff_page_does_not_discard_others(big_tiff, is_oversized):
    stream = io.BytesIO()
    frames = [Image.new('L', (77, 77), 0), Image.new('L', (5, 4), 90), Image.new('L', (5, 4), 200)]
    frames[0].save(stream, 'TIFF', save_all=True, append_images=frames[1:], big_tiff=big_tiff)
    content = stream.getvalue()
    count = (1).to_bytes(8 if big_tiff else 4, 'little')
    if is_oversized:  # The width and the height.
        content = content.replace(count + b'M\0', count + b'\xff\xff', 2)
    else:  # The compression.
        entry = b'\x03\x01\x03\0' + count
        content = content.replace(entry + b'\x01\0', entry + b'\x11\x11', 1)
    pages = read_pages(content)
    assert [(page.index, page.image.max()) for page in (next(pages), next(pages))] == [
        (1, 90),
        (2, 200),
    ]
    with pytest.raises(PartialResultError, match='page 1: '):
        next(pages)
