"""Writes page images losslessly, one at a time, as a PNG or TIFF file."""

import io
from collections.abc import Container, Iterable
from contextlib import closing
from pathlib import Path
from typing import IO, override

from PIL import ExifTags, Image, ImageSequence, PngImagePlugin, TiffImagePlugin

from docmm.errors import LimitExceededError

_MAX_TIFF_BYTES = 3_900_000_000  # Its offsets have 32 bits, and the next page must still fit.


def _get_dpi_option(page: Image.Image) -> dict:
    return {'dpi': page.info['dpi']} if 'dpi' in page.info else {}


def _write_png(stream: IO[bytes], pages: Iterable[Image.Image], comment: str) -> None:
    (page,) = pages
    text = PngImagePlugin.PngInfo()
    text.add_text('Comment', comment)
    page.save(stream, 'PNG', compress_level=2, pnginfo=text, **_get_dpi_option(page))


class _TiffWriter(TiffImagePlugin.AppendingTiffWriter):
    """Pillow's writer would finalize its last frame on garbage collection, in a closed stream."""

    @override
    def close(self) -> None:
        """Discard an incomplete frame. ``newFrame`` has finalized all the others."""
        io.BytesIO.close(self)


def _write_tiff(stream: IO[bytes], pages: Iterable[Image.Image], comment: str) -> None:
    with closing(_TiffWriter(stream)) as writer:
        for page in pages:
            if stream.tell() > _MAX_TIFF_BYTES:
                raise LimitExceededError(
                    'the result exceeds the 4 GB limit of TIFF; process page ranges separately',
                    option='pages',
                )
            compression = 'group4' if page.mode == '1' else 'tiff_adobe_deflate'
            page.save(
                writer,
                'TIFF',
                compression=compression,
                description=comment,
                **_get_dpi_option(page),
            )
            writer.newFrame()


def write_pages(path: Path, pages: Iterable[Image.Image], comment: str) -> None:
    """Write page images to one file.

    Args:
        path: The output path, whose suffix selects PNG or TIFF.
        pages: In mode 1, L or RGB, each with its resolution in ``info['dpi']`` if it has one.
        comment: ASCII text that is stored uncompressed in the file.
    """
    write = _write_png if path.suffix == '.png' else _write_tiff
    with path.open('w+b') as stream:
        write(stream, pages, comment)


def has_equal_pages(first_path: Path, second_path: Path, comments: Container[str]) -> bool:
    """Test whether two PNG or TIFF files have the same pixels.

    Args:
        first_path: Any file.
        second_path: A file from :func:`write_pages`.
        comments: The comments that ``first_path`` may have.

    Returns:
        Whether all pages are equal.
    """
    try:
        with Image.open(first_path) as first, Image.open(second_path) as second:
            text = first.info.get('Comment') or first.getexif().get(ExifTags.Base.ImageDescription)
            pairs = zip(ImageSequence.Iterator(first), ImageSequence.Iterator(second), strict=True)
            return text in comments and all(
                (old.mode, old.size, old.tobytes()) == (new.mode, new.size, new.tobytes())
                for old, new in pairs
            )
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
