import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from support import TEXTS, draw_grid, encode_image, make_table_pdf

from docmm.errors import (
    DecodeError,
    InputError,
    LimitExceededError,
    NotFoundError,
    UnsupportedFormatError,
)
from docmm.io.pages import read_image, read_pages

GRAY_IMAGE = draw_grid()[0].convert('L')
EXPECTED_RGB = np.array(GRAY_IMAGE.convert('RGB'))


def encode_with_exif_rotation(image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    options = {'quality': 98} if image_format == 'JPEG' else {}
    return encode_image(
        GRAY_IMAGE.transpose(Image.Transpose.ROTATE_90), image_format, exif=exif, **options
    )


def encode_foreground_as_alpha(foreground_level):
    foreground = Image.new('L', GRAY_IMAGE.size, foreground_level)
    return encode_image(Image.merge('LA', [foreground, ImageOps.invert(GRAY_IMAGE)]))


VARIANTS = {
    'bmp': encode_image(GRAY_IMAGE, 'BMP'),
    'webp': encode_image(GRAY_IMAGE, 'WEBP', lossless=True),
    'palette': encode_image(GRAY_IMAGE.convert('P')),
    '16-bit png': encode_image(Image.fromarray(np.array(GRAY_IMAGE, np.uint16) * 257)),
    '16-bit tiff': encode_image(Image.fromarray(np.array(GRAY_IMAGE, np.uint16) * 257), 'TIFF'),
    'float tiff': encode_image(Image.fromarray(np.array(GRAY_IMAGE, np.float32) / 255), 'TIFF'),
    'cmyk jpeg': encode_image(GRAY_IMAGE.convert('CMYK'), 'JPEG', quality=98),
    'cmyk tiff': encode_image(GRAY_IMAGE.convert('CMYK'), 'TIFF'),
    'alpha': encode_foreground_as_alpha(0),
    **{
        f'exif {image_format}': encode_with_exif_rotation(image_format)
        for image_format in ('JPEG', 'PNG', 'TIFF')
    },
    'pil': GRAY_IMAGE,
    'array': np.array(GRAY_IMAGE),
}


@pytest.mark.parametrize('name', VARIANTS)
def test_read_image_decodes_each_variant_to_same_rgb(name):
    assert np.abs(read_image(VARIANTS[name]) - EXPECTED_RGB.astype(int)).mean() < 0.5


def test_read_image_decodes_bilevel_tiff():
    bilevel = GRAY_IMAGE.point(lambda level: 255 * (level > 128)).convert('1')
    tiff = encode_image(bilevel, 'TIFF', compression='group4')
    assert (read_image(tiff) == 255 * (EXPECTED_RGB > 128)).all()


def test_read_image_composites_light_foreground_on_black():
    assert (read_image(encode_foreground_as_alpha(255)) == 255 - EXPECTED_RGB).all()


def test_read_image_converts_bgr_array_to_rgb():
    assert read_image(np.uint8([[[1, 2, 3]]])).tolist() == [[[3, 2, 1]]]


def test_read_pages_selects_tiff_pages_and_rejects_truncated_tiff():
    tiff = encode_image(
        GRAY_IMAGE, 'TIFF', save_all=True, append_images=[Image.new('RGB', (5, 9)), GRAY_IMAGE]
    )
    assert [(page.index, page.image.shape) for page in read_pages(tiff, pages=[1, 2])] == [
        (1, (9, 5, 3)),
        (2, EXPECTED_RGB.shape),
    ]
    with pytest.raises(InputError, match=r'corrupt|readable'):
        list(read_pages(tiff[: len(tiff) // 2]))


@pytest.mark.parametrize('rotation', [0, 90, 180, 270])
def test_pdf_word_polygons_cover_text_and_start_at_top_left(rotation):
    (page,) = read_pages(make_table_pdf(TEXTS, rotation, rotation), with_text_layer=True)
    words = page.text_layer
    assert page.image.shape == ((2200, 1700, 3) if rotation % 180 == 0 else (1700, 2200, 3))
    assert sorted(word.text for word in words) == sorted(' '.join(map(' '.join, TEXTS)).split())
    for word in words:
        x1, y1, x2, y2 = map(round, word.bbox)
        assert page.image[y1:y2, x1:x2].mean() < 235
        assert word.polygon[:4] == pytest.approx((x1, y1, x2, y1), abs=0.6)


def make_oversized_png(side):
    png = encode_image(GRAY_IMAGE)
    header = b'IHDR' + struct.pack('>II', side, side) + png[24:29]
    return png[:12] + header + struct.pack('>I', zlib.crc32(header)) + png[33:]


def make_encrypted_pdf():
    password_hashes = b'/O(' + b'o' * 32 + b')/U(' + b'u' * 32 + b')'
    encryption = b'/Encrypt<</Filter/Standard/V 1/R 2/P -4' + password_hashes + b'>>'
    return make_table_pdf().replace(b'/Root', encryption + b'/Root')


@pytest.mark.parametrize(
    ('source', 'error_class', 'message'),
    [
        (b'', DecodeError, 'empty'),
        (b'name,price\n', UnsupportedFormatError, 'not a readable'),
        (encode_image(GRAY_IMAGE)[:2000], DecodeError, 'truncated'),
        (encode_image(GRAY_IMAGE, 'JPEG')[:3000], DecodeError, 'truncated'),
        (make_table_pdf()[:300], DecodeError, 'corrupt'),
        (make_encrypted_pdf(), DecodeError, 'encrypted'),
        (make_oversized_png(10_000), LimitExceededError, 'exceeds the limit'),
        (make_oversized_png(100_000), LimitExceededError, 'exceeds the limit'),
        (np.zeros((4, 4), float), UnsupportedFormatError, 'uint8'),
        (np.zeros((0, 4), np.uint8), DecodeError, 'no pixels'),
        ('no/such/file.png', NotFoundError, 'no such file'),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_invalid_source_raises_one_line_error(source, error_class, message):
    with pytest.raises(error_class, match=message) as error:
        list(read_pages(source))
    assert '\n' not in str(error.value)


@pytest.mark.parametrize('image_format', ['JPEG', 'PNG', 'TIFF', 'WEBP'])
def test_image_containing_pdf_signature_is_decoded_as_image(image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = 'made from a file that began with %PDF-1.7'
    content = encode_image(Image.new('RGB', (6, 4), 'white'), image_format, exif=exif)
    assert b'%PDF-' in content[:1024]
    assert read_image(content).shape == (4, 6, 3)
