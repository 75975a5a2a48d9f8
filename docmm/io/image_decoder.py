"""Decoding of image files with Pillow."""

import io
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, override

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from docmm.errors import DecodeError, InputError, LimitExceededError, UnsupportedFormatError

from .page import MAX_PIXELS, Page, PageDecoder
from .pixels import convert_to_rgb, scale_to_uint8

# Pillow imports all its plugins when it reaches a format after the first five.
_FORMATS = ('BMP', 'JPEG', 'PNG', 'GIF', 'PPM', 'TIFF', 'WEBP', 'JPEG2000', 'AVIF')
_DEEP_COLOR_FORMATS = ('JPEG2000', 'PNG', 'PPM', 'TIFF')  # Pillow keeps 8 of their 16 bits.
_UNSUPPORTED_MESSAGE = (
    'not a readable PDF, PNG, JPEG, TIFF, WebP, HEIC, AVIF, GIF, BMP, JPEG 2000 or PNM file'
)
_PILLOW_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    LookupError,
    RuntimeError,
    ArithmeticError,
    struct.error,
    Warning,
)
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
_MAX_PIXEL_ASPECT_RATIO = 4.5  # A fax has at most 408x98 dpi, so more is invalid metadata.
_BIGTIFF_VERSION = 43
_TIFF_SIGNATURES = (b'II*\0', b'II\0*', b'II+\0', b'MM\0*', b'MM*\0', b'MM\0+')
_NON_PAGE_SUBFILE_BITS = 0b101  # of NewSubfileType: a reduced resolution or a transparency mask
_REDUCED_SUBFILE_TYPE = 2  # of the older SubfileType tag
_WARNING_FILTER_LOCK = threading.RLock()  # The filters are global to the process.


@contextmanager
def _translate_pillow_errors() -> Iterator[None]:
    """Convert the exceptions with which Pillow rejects a file to ``InputError`` subclasses."""
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError:
        raise UnsupportedFormatError(_UNSUPPORTED_MESSAGE) from None
    except Image.DecompressionBombError:
        raise LimitExceededError(f'the page exceeds the limit of {MAX_PIXELS:,} pixels') from None
    except _PILLOW_ERRORS as error:
        cause = ' '.join(str(error).split())
        raise DecodeError(f'the image is corrupt or truncated ({cause})') from None


@contextmanager
def _filter_metadata_warnings(is_truncation_fatal: bool = False) -> Iterator[None]:
    """Ignore Pillow's warnings, since a corrupt EXIF block in a photograph is harmless."""
    with _WARNING_FILTER_LOCK, warnings.catch_warnings():
        warnings.simplefilter('ignore')
        if is_truncation_fatal:
            # Pillow only warns about a truncated TIFF, and then reports too few pages.
            warnings.filterwarnings('error', 'Corrupt EXIF|Truncated File', module='PIL.Tiff')
        yield


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise LimitExceededError(
            f'a page of {width}x{height} exceeds the limit of {MAX_PIXELS:,} pixels'
        )
    if min(width, height) < 1:
        raise DecodeError(f'the page has no pixels: its size is {width}x{height}')


def _get_orientation(image: Image.Image) -> int:
    with _filter_metadata_warnings():
        return image.getexif().get(ExifTags.Base.Orientation, 1)


def _get_tiff_tags(image: Image.Image) -> Any:
    return getattr(image, 'tag_v2', {})


def _get_dpi(image: Image.Image, orientation: int) -> tuple[float, float] | None:
    resolution = image.info.get('dpi', (0, 0))
    # Pillow's `info` keeps the resolution of an earlier TIFF page if this one has none.
    if (tags := _get_tiff_tags(image)) and (
        ExifTags.Base.XResolution not in tags or tags.get(ExifTags.Base.ResolutionUnit) == 1
    ):
        return None
    x_dpi, y_dpi = map(float, resolution)
    if not (1 < x_dpi < 1e5 and 1 < y_dpi < 1e5):
        return None
    return (y_dpi, x_dpi) if orientation in _TRANSPOSED_ORIENTATIONS else (x_dpi, y_dpi)


def _get_pixel_aspect_ratio(image: Image.Image, orientation: int) -> float:
    """Return a pixel's width divided by its height. The densities need not have a unit."""
    if tags := _get_tiff_tags(image):
        densities = tags.get(ExifTags.Base.XResolution, 0), tags.get(ExifTags.Base.YResolution, 0)
    else:
        keys = ('dpi', 'aspect', 'jfif_density')
        densities = next((image.info[key] for key in keys if key in image.info), (0, 0))
    x_density, y_density = map(float, densities)
    ratio = y_density / x_density if x_density > 0 else 0
    if not 1 / _MAX_PIXEL_ASPECT_RATIO < ratio < _MAX_PIXEL_ASPECT_RATIO:
        return 1.0
    return 1 / ratio if orientation in _TRANSPOSED_ORIENTATIONS else ratio


def decode_pil_image(image: Image.Image) -> Page:
    """Decode the current frame of a PIL image, and apply its EXIF orientation.

    Args:
        image: An image in any mode.

    Returns:
        The page, with index 0.

    Raises:
        InputError: The image is corrupt, empty or too large.
    """
    with _translate_pillow_errors():
        _check_size(*image.size)
        tags = _get_tiff_tags(image)
        # Loading applies the orientation of a TIFF, and removes the tag.
        tiff_orientation = _get_orientation(image) if tags else None
        image.load()
        orientation = _get_orientation(image)
        dpi = _get_dpi(image, tiff_orientation or orientation)
        pixel_aspect_ratio = _get_pixel_aspect_ratio(image, tiff_orientation or orientation)
        if orientation != 1:  # Avoids a copy if it is upright.
            with _filter_metadata_warnings():
                image = ImageOps.exif_transpose(image)
        is_white_zero = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
        pixels = convert_to_rgb(image, is_white_zero)
        return Page(0, pixels, dpi=dpi, pixel_aspect_ratio=pixel_aspect_ratio)


def _open_image(stream: IO[bytes]) -> Image.Image:
    try:
        return Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        stream.seek(0)
        if stream.read(8)[4:] != b'ftyp':
            raise
    from pi_heif import HeifImageFile

    stream.seek(0)
    try:
        return HeifImageFile(stream)
    except SyntaxError:  # Videos have the same signature.
        raise UnsupportedFormatError(_UNSUPPORTED_MESSAGE) from None


class ImageDecoder(PageDecoder):
    """Decodes each frame of an image file as a page, except for thumbnails and previews.

    Args:
        stream: The seekable content of the file.

    Raises:
        InputError: The format is unsupported, or the header is corrupt.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._leading_errors: list[InputError] = []  # of the frames before the first valid one
        with _translate_pillow_errors(), _filter_metadata_warnings():
            if stream.read(4) in _TIFF_SIGNATURES:
                self._frame_indices, offsets = self._find_tiff_pages()
                self._open_tiff(offsets)
            else:
                stream.seek(0)
                self._image = _open_image(stream)
                is_jpeg = self._image.format == 'MPO'  # Its other frames are previews.
                frame_count = 1 if is_jpeg else getattr(self._image, 'n_frames', 1)
                self._frame_indices = list(range(frame_count))
        self.page_count = len(self._frame_indices)

    def _open_tiff(self, offsets: list[int]) -> None:
        """Open the first valid frame, since Pillow rejects a file whose first frame is invalid."""
        content = None
        for next_offset in [*offsets[1:], None]:
            try:
                with _translate_pillow_errors():
                    return self._reopen()
            except InputError as error:
                self._leading_errors.append(error)
            if next_offset is None:
                raise self._leading_errors[0]
            if isinstance(self._leading_errors[-1], UnsupportedFormatError):
                self._leading_errors[-1] = DecodeError('the header of the page is corrupt')
            self._stream.seek(0)
            self._stream = content = content or io.BytesIO(self._stream.read())
            content.seek(0)
            header = content.read(4)
            # The offset of the first frame is at the byte that equals its size.
            size = 8 if _BIGTIFF_VERSION in header[2:] else 4
            content.seek(size)
            content.write(next_offset.to_bytes(size, 'little' if header[:2] == b'II' else 'big'))

    def _find_tiff_pages(self) -> tuple[list[int], list[int]]:
        """Return the frames that are pages and all frames' offsets. Set ``truncation_error``."""
        from PIL.TiffImagePlugin import ImageFileDirectory_v2

        self._stream.seek(0)
        header = self._stream.read(16)
        tags = ImageFileDirectory_v2(header if _BIGTIFF_VERSION in header[2:4] else header[:8])
        offsets: dict[int, None] = {}  # An ordered set.
        is_page_by_frame: list[bool] = []
        while tags.next and tags.next not in offsets:
            offsets[tags.next] = None
            try:
                self._stream.seek(tags.next)
                with _filter_metadata_warnings(is_truncation_fatal=True):
                    tags.load(self._stream)
            except _PILLOW_ERRORS:
                self.truncation_error = DecodeError(
                    f'the image is corrupt or truncated after page {sum(is_page_by_frame)}'
                )
                break
            is_page_by_frame.append(
                not tags.get(ExifTags.Base.NewSubfileType, 0) & _NON_PAGE_SUBFILE_BITS
                and tags.get(ExifTags.Base.SubfileType) != _REDUCED_SUBFILE_TYPE
            )
        frame_indices = [index for index, is_page in enumerate(is_page_by_frame) if is_page]
        frame_count = len(is_page_by_frame)
        return frame_indices or list(range(frame_count)), list(offsets)[:frame_count]

    def _reopen(self) -> None:
        """Reset Pillow's state, which is undefined after an error."""
        self._stream.seek(0)
        with _filter_metadata_warnings():
            self._image = _open_image(self._stream)

    def _decode_deep_color(self, frame_index: int) -> np.ndarray | None:
        """Decode a frame with OpenCV, to uint8 RGB. Return None unless it has 16-bit color."""
        self._stream.seek(0)
        content = np.frombuffer(self._stream.read(), np.uint8)
        frames: Any = ()
        with suppress(cv2.error):
            frames = cv2.imdecodemulti(
                content, cv2.IMREAD_UNCHANGED, range=(frame_index, frame_index + 1)
            )[1]
        if not frames or frames[0].dtype != np.uint16 or frames[0].ndim != 3:
            return None
        image = Image.fromarray(scale_to_uint8(frames[0][..., 2::-1]))
        if frames[0].shape[2] == 4:
            image.putalpha(Image.fromarray(scale_to_uint8(frames[0][..., 3])))
        # Both libraries apply the orientation of a TIFF, which then has no such tag.
        image.getexif()[ExifTags.Base.Orientation] = _get_orientation(self._image)
        return decode_pil_image(image).image

    def _may_have_lost_bits(self) -> bool:
        """Test whether the frame is dark enough to be the high bytes of 10-bit to 14-bit color."""
        if self._image.format not in _DEEP_COLOR_FORMATS or self._image.mode not in ('RGB', 'RGBA'):
            return False
        if self._image.format != 'TIFF' and self.page_count > 1:
            return False
        if _get_tiff_tags(self._image).get(ExifTags.Base.BitsPerSample, (16,))[0] != 16:
            return False
        sample = self._image.resize((32, 32), Image.Resampling.NEAREST)
        return bool(np.asarray(sample)[..., :3].max() <= 64)

    @override
    def decode_page(self, index: int) -> Page:
        frame_index = self._frame_indices[index]
        if frame_index < len(self._leading_errors):
            raise self._leading_errors[frame_index]
        frame_index -= len(self._leading_errors)
        with _translate_pillow_errors():
            try:
                with _filter_metadata_warnings():
                    self._image.seek(frame_index)
                page = decode_pil_image(self._image)
            except (*_PILLOW_ERRORS, MemoryError, Image.DecompressionBombError):
                self._reopen()
                raise
            if self._may_have_lost_bits():
                pixels = self._decode_deep_color(frame_index)
                page.image = page.image if pixels is None else pixels
        page.index = index
        page.container = 'tiff' if self.page_count > 1 else None
        return page

    @override
    def close(self) -> None:
        self._image.close()
