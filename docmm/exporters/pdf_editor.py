"""Replaces the scanned images of a PDF, and keeps everything else."""

import io
import json
import os
import shutil
import zlib
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pikepdf

from docmm.errors import DecodeError, InputError, LimitExceededError, UnsupportedFormatError
from docmm.io.pdf_document import open_pdf
from docmm.io.pdf_images import PageContent, ResourcePath, read_page_content
from docmm.io.pdf_scans import Scan, ScanCanvas, check_scan, find_scans

type ImageTransform = Callable[[np.ndarray], np.ndarray]
"""Maps uint8 RGB of shape ``(h, w, 3)`` to the same, or to uint8 or bool of shape ``(h, w)``."""

# The entries of an image dictionary that do not describe its samples.
_RETAINED_IMAGE_KEYS = ('/OC', '/Metadata', '/StructParent', '/Interpolate', '/Name')
_MIN_INLINE_SCAN_BYTES = 256  # Smaller inline images are rules and glyphs.
# What pikepdf raises for an object of the wrong type, or a missing one.
_MALFORMED_OBJECT_ERRORS = (pikepdf.PdfError, AttributeError, LookupError, TypeError, ValueError)


def _is_paper(pixels: np.ndarray) -> bool:
    """Test whether most of an RGB image has one light tone."""
    gray = pixels[::4, ::4].mean(2)
    median = np.median(gray)
    return bool(median >= 128 and np.mean(abs(gray - median) < 50) > 0.6)


def _encode_image(pixels: np.ndarray) -> tuple[dict[str, Any], bytes]:
    """Compress an image losslessly. Return its dictionary in qpdf's JSON form, and its data."""
    height, width = pixels.shape[:2]
    entries = {
        '/Type': '/XObject',
        '/Subtype': '/Image',
        '/Width': width,
        '/Height': height,
        '/ColorSpace': '/DeviceRGB' if pixels.ndim == 3 else '/DeviceGray',
        '/BitsPerComponent': 1 if pixels.dtype == bool else 8,
        '/Filter': '/FlateDecode',
    }
    if pixels.dtype == bool:
        return entries, zlib.compress(np.packbits(pixels, axis=1).tobytes())
    colors = 3 if pixels.ndim == 3 else 1
    entries['/DecodeParms'] = {'/Predictor': 12, '/Colors': colors, '/Columns': width}
    rows = np.diff(pixels.reshape(height, -1), axis=0, prepend=np.uint8(0))
    # Each row starts with 2, PNG's code for the difference from the row above.
    return entries, zlib.compress(np.insert(rows, 0, 2, axis=1).tobytes(), 3)


class PdfEditor:
    """Edits the scans of one PDF, page by page. Call :meth:`close` afterwards.

    Args:
        source: The PDF, which is not modified.
        temporary_directory: Holds the new images until :meth:`save`, so that memory does not.
        password: The user or owner password of an encrypted PDF.

    Attributes:
        is_modified: Whether any scan was replaced.

    Raises:
        DecodeError: The PDF cannot be opened.
    """

    def __init__(
        self, source: str | os.PathLike | bytes, temporary_directory: Path, password: str = ''
    ) -> None:
        self._stream: BinaryIO = (
            io.BytesIO(source) if isinstance(source, bytes) else Path(source).open('rb')  # noqa: SIM115
        )
        try:
            self._document = open_pdf(self._stream, password)
        except (pikepdf.PdfError, pikepdf.PasswordError) as error:
            self._stream.close()
            reason = 'encrypted' if isinstance(error, pikepdf.PasswordError) else 'corrupt'
            raise DecodeError(f'the PDF is {reason}, and cannot be edited') from None
        self._pages = list(self._document.pages)
        self._temporary_directory = temporary_directory
        self._new_images_by_key: dict[Hashable, list[pikepdf.Object]] = {}
        self.is_modified = False

    def close(self) -> None:
        """Close the source."""
        self._document.close()
        self._stream.close()

    def _add_image(self, pixels: np.ndarray, original: pikepdf.Object) -> pikepdf.Object:
        entries, data = _encode_image(pixels)
        number, generation = self._document.make_stream(b'').objgen
        data_path = self._temporary_directory / f'image-{number}'
        data_path.write_bytes(data)
        # qpdf reads a `datafile` only while it saves, whereas `Stream.write` would keep the data.
        stream = {'dict': entries, 'datafile': str(data_path)}
        update = {
            'qpdf': [{'jsonversion': 2}, {f'obj:{number} {generation} R': {'stream': stream}}]
        }
        encoded = json.dumps(update, ensure_ascii=False).encode(errors='surrogateescape')
        self._document.update_from_qpdf_json(io.BytesIO(encoded))
        image = self._document.get_object(number, generation)
        for key in _RETAINED_IMAGE_KEYS:
            if key in original:
                image[key] = original[key]
        return image

    def _transform_scan(
        self, scan: Scan, canvas: ScanCanvas, has_text_above: bool, transform: ImageTransform
    ) -> list[pikepdf.Object]:
        """Return the replacements of the scan's tiles and layers."""
        key = (canvas.key, has_text_above)
        if key not in self._new_images_by_key:
            pixels = canvas.decode_pixels()
            if has_text_above and not _is_paper(pixels):
                raise UnsupportedFormatError('it is the background of visible text')
            if pixels.min() == 255 and scan.tiles[0].is_transparent:
                raise DecodeError('it is blank or cannot be decoded')
            tiles = canvas.split_pixels(transform(pixels))
            images = [
                self._add_image(tile_pixels, tile.image)
                for tile_pixels, tile in zip(tiles, scan.tiles, strict=True)
            ]
            if scan.layers:  # The tiles now include the layers, which become empty forms.
                empty_form = self._document.make_stream(
                    b'', Type=pikepdf.Name.XObject, Subtype=pikepdf.Name.Form, BBox=[0, 0, 1, 1]
                )
                images += [empty_form] * len(scan.layers)
            self._new_images_by_key[key] = images
        return self._new_images_by_key[key]

    def _replace_resources(
        self,
        owner: pikepdf.Object,
        path: ResourcePath,
        content: PageContent,
        replacements: dict[ResourcePath, pikepdf.Object],
    ) -> None:
        """Give a page or form its own resources, since other pages may share the current ones."""
        nested_paths = {key[: len(path) + 1] for key in replacements}
        old_xobjects = owner.Resources.XObject
        xobjects = pikepdf.Dictionary()
        # Omitting unused names drops the original images of other pages once those are replaced.
        for name in sorted(content.used_names[path]):
            xobject = old_xobjects[name]
            if (*path, name) in replacements:
                xobject = replacements[*path, name]
            elif (*path, name) in nested_paths:
                entries = {key: value for key, value in xobject.items() if key != '/Length'}
                xobject = self._document.make_stream(xobject.read_raw_bytes(), entries)
                self._replace_resources(xobject, (*path, name), content, replacements)
            xobjects[name] = xobject
        owner.Resources = pikepdf.Dictionary(
            {**dict(owner.Resources.items()), '/XObject': xobjects}
        )

    def transform_page(self, index: int, transform: ImageTransform) -> list[str]:
        """Replace each scan of a page with its transformed pixels, at its own resolution.

        Args:
            index: The zero-based page index.
            transform: Receives each scan in the orientation in which the page displays it.

        Returns:
            Messages about the parts of the page that were left unchanged.

        Raises:
            DecodeError: The PDF has no such page.
        """
        if index >= len(self._pages):
            raise DecodeError('the page is missing from the page tree, and cannot be edited')
        page = self._pages[index]
        try:
            content = read_page_content(page)
            scans = find_scans(content)
            if content.inline_image_count and not scans:
                page.externalize_inline_images(_MIN_INLINE_SCAN_BYTES)
                content = read_page_content(page)
                scans = find_scans(content)
            rotation = int(page.obj.get('/Rotate', 0))
        except _MALFORMED_OBJECT_ERRORS as error:
            reason = error if isinstance(error, InputError) else 'its content is malformed'
            return [f'left unchanged, because {reason}']
        if not scans:
            return ['left unchanged, because no image is a scan']
        messages = []
        replacements: dict[ResourcePath, pikepdf.Object] = {}
        for scan in scans:
            try:
                check_scan(scan, content)
                canvas = ScanCanvas(scan, rotation)
                has_text_above = content.character_count > scan.tiles[0].character_count
                images = self._transform_scan(scan, canvas, has_text_above, transform)
            except (DecodeError, LimitExceededError, UnsupportedFormatError) as error:
                messages.append(f'an image was left unchanged, because {error}')
                continue
            except pikepdf.PdfError:
                messages.append('an image was left unchanged, because it is corrupt')
                continue
            if has_text_above:
                messages.append('visible text above the scan was left unchanged')
            paths = [item.path for item in (*scan.tiles, *scan.layers)]
            replacements |= dict(zip(paths, images, strict=True))
        scan_paths = {item.path for scan in scans for item in (*scan.tiles, *scan.layers)}
        if content.inline_image_count or {item.path for item in content.placements} - scan_paths:
            messages.append('images other than the scan were left unchanged')
        if replacements:
            self._replace_resources(page.obj, (), content, replacements)
            if '/Thumb' in page.obj:  # It shows the original scan.
                del page.obj['/Thumb']
            self.is_modified = True
        return messages

    def _is_signed(self) -> bool:
        form = self._document.Root.get('/AcroForm')
        return isinstance(form, pikepdf.Dictionary) and form.get('/SigFlags', 0) in (1, 3)

    def save(self, path: Path) -> list[str]:
        """Write the edited PDF with the source's encryption, or a copy if nothing was replaced.

        Args:
            path: The output file.

        Returns:
            Messages about what editing has invalidated.

        Raises:
            DecodeError: The source has objects that cannot be copied.
        """
        with path.open('wb') as stream:
            if not self.is_modified:
                self._stream.seek(0)
                shutil.copyfileobj(self._stream, stream)
                return []
            is_encrypted = self._document.is_encrypted
            try:
                self._document.save(
                    stream,
                    fix_metadata_version=False,
                    compress_streams=False,
                    encryption=is_encrypted,
                    deterministic_id=not is_encrypted,
                )
            except pikepdf.PdfError:
                raise DecodeError('the PDF is corrupt, and cannot be edited') from None
        return (
            ['the digital signatures of the PDF are no longer valid'] if self._is_signed() else []
        )
