"""Groups the images of a PDF page into scans, and decodes a scan at its own resolution."""

import io
import math
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pikepdf
import pypdfium2 as pdfium
from pikepdf import Matrix, Rectangle

from docmm.errors import DecodeError, LimitExceededError, UnsupportedFormatError

from .page import MAX_PIXELS, PDFIUM_LOCK
from .pdf_images import (
    UNIT_SQUARE,
    PageContent,
    Placement,
    compute_area,
    contains_box,
    intersect_boxes,
)

_TILE_TOLERANCE = 2  # pixels
_MAX_LAYER_DPI = 600  # A small, dense layer must not set the resolution of a whole page.
_MIN_LAYER_COVERAGE = 0.2  # Smaller transparent images, such as logos, are not layers of a scan.
# An image is a scan if it covers this fraction of a page with fewer visible characters than this.
_SCAN_THRESHOLDS = ((0.8, math.inf), (0.5, 500), (0.05, 100))
_UNDECODED_COLOR = (255, 0, 255)


@dataclass
class Scan:
    """The images that together show one scanned sheet.

    Attributes:
        tiles: One image, or adjacent strips or tiles of equal resolution.
        tile_boxes: The position of each tile in the first tile's pixels, with the y axis up.
        bounds: The bounding box of ``tile_boxes``.
        layers: The transparent images above the tiles, as in mixed raster content (MRC).
    """

    tiles: list[Placement]
    tile_boxes: list[Rectangle]
    bounds: Rectangle
    layers: list[Placement] = field(default_factory=list)

    @property
    def area(self) -> float:
        """The visible area on the page, in square points."""
        return sum(compute_area(tile.box) for tile in self.tiles)


def _get_pixel_matrix(placement: Placement) -> Matrix:
    """Return the matrix from an image's pixels, with the y axis up, to the page."""
    width, height = placement.size
    return Matrix(1 / width, 0, 0, 1 / height, 0, 0) @ placement.matrix


def _start_scan(placement: Placement) -> Scan:
    box = Rectangle(0, 0, *placement.size)
    return Scan([placement], [box], box)


def _append_tile(scan: Scan, placement: Placement) -> bool:
    """Append an image that is painted next, if it is an adjacent tile. Return whether it is."""
    previous = scan.tiles[-1]
    if (placement.paint_count, placement.is_transparent, placement.is_blended) != (
        previous.paint_count,
        previous.is_transparent,
        previous.is_blended,
    ):
        return False
    matrix = placement.matrix @ _get_pixel_matrix(previous).inverse()
    width, height = placement.size
    if max(map(abs, (matrix.a - width, matrix.b, matrix.c, matrix.d - height))) > _TILE_TOLERANCE:
        return False
    left = scan.tile_boxes[-1].llx + round(matrix.e)
    bottom = scan.tile_boxes[-1].lly + round(matrix.f)
    box = Rectangle(left, bottom, left + width, bottom + height)
    overlap = intersect_boxes(box, scan.tile_boxes[-1])
    bounds = scan.bounds
    gap = max(
        box.llx - bounds.urx, bounds.llx - box.urx, box.lly - bounds.ury, bounds.lly - box.ury
    )
    if gap > _TILE_TOLERANCE or min(overlap.width, overlap.height) > _TILE_TOLERANCE:
        return False
    scan.tiles.append(placement)
    scan.tile_boxes.append(box)
    scan.bounds = Rectangle(
        min(bounds.llx, box.llx),
        min(bounds.lly, box.lly),
        max(bounds.urx, box.urx),
        max(bounds.ury, box.ury),
    )
    return True


def _group_tiles(placements: list[Placement]) -> list[Scan]:
    groups: list[Scan] = []
    for placement in placements:
        if not (groups and _append_tile(groups[-1], placement)):
            groups.append(_start_scan(placement))
    scans = []
    for group in groups:
        coverage = sum(map(compute_area, group.tile_boxes)) / compute_area(group.bounds)
        scans += [group] if 0.9 < coverage < 1.1 else list(map(_start_scan, group.tiles))
    return scans


def _is_above(placement: Placement, scan: Scan) -> bool:
    overlap = sum(compute_area(intersect_boxes(placement.box, tile.box)) for tile in scan.tiles)
    return overlap > 0.5 * compute_area(placement.box)


def find_scans(content: PageContent) -> list[Scan]:
    """Find the scans of a page. Illustrations, logos and pictures above a scan are not scans.

    Args:
        content: What the page paints.

    Returns:
        The scans, in painting order.
    """
    placements = [
        item
        for item in content.placements
        if compute_area(item.box)
        and min(item.size) > 0
        and item.matrix.a * item.matrix.d != item.matrix.b * item.matrix.c
    ]
    groups = _group_tiles(placements)
    min_area = compute_area(content.box) * min(
        coverage for coverage, limit in _SCAN_THRESHOLDS if content.character_count < limit
    )
    if not content.paint_count:  # On a page of only images, the largest are scans.
        min_area = min(min_area, 0.25 * max((group.area for group in groups), default=0))
    scans: list[Scan] = []
    for group in groups:
        base = next((scan for scan in reversed(scans) if _is_above(group.tiles[0], scan)), None)
        if base and group.tiles[0].is_transparent:
            base.layers += group.tiles
        elif group.area >= max(min_area, 0.5 * base.area if base else 0):
            scans.append(group)
    for scan in scans:
        layer_area = sum(compute_area(layer.box) for layer in scan.layers)
        has_stencil = any(layer.is_stencil for layer in scan.layers)
        if layer_area < _MIN_LAYER_COVERAGE * scan.area and not (
            has_stencil and _can_flatten(scan, content)
        ):
            scan.layers = []
    return scans


def _can_flatten(scan: Scan, content: PageContent) -> bool:
    """Test whether painting the layers into the tiles leaves the page's appearance unchanged."""
    members = [*scan.tiles, *scan.layers]
    first = members[0]
    start = content.placements.index(first)
    page_to_pixels = _get_pixel_matrix(first).inverse()
    bounds = scan.bounds
    return (
        content.placements[start : start + len(members)] == members
        and members[-1].paint_count == first.paint_count
        and not any(item.is_blended or item.is_partial for item in members)
        and all(
            contains_box(
                bounds, (layer.matrix @ page_to_pixels).transform(UNIT_SQUARE), _TILE_TOLERANCE
            )
            for layer in scan.layers
        )
    )


def check_scan(scan: Scan, content: PageContent) -> None:
    """Check that opaque images can replace a scan without hiding or exposing other content.

    Args:
        scan: A result of :func:`find_scans`.
        content: What its page paints.

    Raises:
        UnsupportedFormatError: They cannot. The message gives the reason.
    """
    first = scan.tiles[0]
    members = [*scan.tiles, *scan.layers]
    if (first.is_transparent or first.is_blended) and first.has_content_below:
        raise UnsupportedFormatError('it is transparent, and above other content')
    if scan.layers and not _can_flatten(scan, content):
        raise UnsupportedFormatError('its layers cannot be merged')
    if any(item.is_stencil and item.fill is None for item in members):
        raise UnsupportedFormatError('it has a mask whose color is not a device color')
    if len(members) > 1 or first.is_transparent:
        path_counts = Counter(item.path for item in content.placements)
        if any(path_counts[item.path] > 1 for item in members):
            raise UnsupportedFormatError('one of its parts is painted more than once')


def _compute_canvas_size(scan: Scan) -> tuple[int, int]:
    """Return the size of the tiles in the pixels of the densest tile, layer or mask."""
    to_page = _get_pixel_matrix(scan.tiles[0])
    max_scale = np.hypot((to_page.a, to_page.c), (to_page.b, to_page.d)) * _MAX_LAYER_DPI / 72
    tile_size = np.array([scan.bounds.width, scan.bounds.height])
    canvas_size = tile_size
    for item in (*scan.tiles, *scan.layers):
        matrix = item.matrix @ to_page.inverse()
        box = matrix.transform(UNIT_SQUARE)
        images = [item.image.get('/SMask'), item.image.get('/Mask')]
        for image in [*images, item.image] if item in scan.layers else images:
            if isinstance(image, pikepdf.Stream):
                size = np.array([int(image.get(key, 1)) for key in ('/Width', '/Height')])
                size = size[::-1] if abs(matrix.b) > abs(matrix.a) else size
                scaled_size = tile_size * np.minimum(size / (box.width, box.height), max_scale)
                scaled_size = np.where(
                    abs(scaled_size - size) <= _TILE_TOLERANCE, size, scaled_size
                )
                canvas_size = np.maximum(canvas_size, scaled_size)
    return round(canvas_size[0]), round(canvas_size[1])


def _render_pdf(content: bytes) -> np.ndarray:
    """Render the first page as RGB at one pixel per point, without ``read_pages``'s alignment."""
    with PDFIUM_LOCK, closing(pdfium.PdfDocument(content)) as document:
        bitmap = document[0].render(rev_byteorder=True)
        pixels = np.array(bitmap.to_numpy()[..., :3])
        bitmap.close()
    return pixels


class ScanCanvas:
    """The pixel grid of a scan: that of its tiles, or of a layer with a higher resolution.

    Args:
        scan: The scan.
        page_rotation: The clockwise rotation of its page, in degrees.

    Attributes:
        key: Equal for scans that decode to the same pixels, as on pages that share images.

    Raises:
        LimitExceededError: The scan has too many pixels.
    """

    def __init__(self, scan: Scan, page_rotation: int) -> None:
        self._scan = scan
        bounds = scan.bounds
        self._width, self._height = _compute_canvas_size(scan)
        if self._width * self._height > MAX_PIXELS:
            raise LimitExceededError(f'it exceeds the limit of {MAX_PIXELS:,} pixels')
        to_canvas = Matrix(1, 0, 0, 1, -bounds.llx, -bounds.lly) @ Matrix(
            self._width / bounds.width, 0, 0, self._height / bounds.height, 0, 0
        )
        self._tile_boxes = [
            Rectangle(*map(round, (box.llx, box.lly, box.urx, box.ury)))
            for box in map(to_canvas.transform, scan.tile_boxes)
        ]
        to_page = _get_pixel_matrix(scan.tiles[0])
        self._content = self._build_content(to_page.inverse() @ to_canvas)
        to_display = to_page @ Matrix().rotated(-page_rotation)
        self._is_transposed = abs(to_display.b) > abs(to_display.a)
        rightward = -to_display.c if self._is_transposed else to_display.a
        upward = -to_display.b if self._is_transposed else to_display.d
        self._steps = (1 if upward > 0 else -1, 1 if rightward > 0 else -1)
        image_ids = tuple(item.image.objgen for item in (*scan.tiles, *scan.layers))
        self.key = (image_ids, self._content, self._is_transposed, self._steps)

    def _snap_layer(self, matrix: Matrix) -> Matrix:
        """Align a layer with the canvas if it nearly fills it, so that it is not resampled."""
        filling = Matrix(self._width, 0, 0, self._height, 0, 0)
        deviation = abs(np.subtract(matrix.shorthand, filling.shorthand)).max()
        return filling if deviation <= _TILE_TOLERANCE else matrix

    def _build_content(self, page_to_canvas: Matrix) -> bytes:
        scan = self._scan
        matrices = [
            Matrix(box.width, 0, 0, box.height, box.llx, box.lly) for box in self._tile_boxes
        ]
        matrices += [self._snap_layer(layer.matrix @ page_to_canvas) for layer in scan.layers]
        lines = []
        for index, (item, matrix) in enumerate(
            zip((*scan.tiles, *scan.layers), matrices, strict=True)
        ):
            lines.append(f'q {" ".join(f"{value:.0f}" for value in matrix.shorthand)} cm')
            if not item.is_transparent:  # PDFium silently skips an image that it cannot decode.
                lines.append('1 0 1 rg 0 0 1 1 re f')
            lines.append(f'{item.fill if item.is_stencil else ""} /Im{index} Do Q')
        return '\n'.join(lines).encode()

    def _crop_tiles(self, pixels: np.ndarray) -> list[np.ndarray]:
        return [
            pixels[
                self._height - int(box.ury) : self._height - int(box.lly),
                int(box.llx) : int(box.urx),
            ]
            for box in self._tile_boxes
        ]

    def decode_pixels(self) -> np.ndarray:
        """Decode the scan on a white background.

        Returns:
            uint8 RGB of shape ``(height, width, 3)``, in the orientation of the displayed page.

        Raises:
            DecodeError: One of its images cannot be decoded.
        """
        stream = io.BytesIO()
        with pikepdf.new() as document:
            page = document.add_blank_page()
            page.MediaBox = [0, 0, self._width, self._height]
            page.Contents = document.make_stream(self._content)
            images = pikepdf.Dictionary()
            for index, item in enumerate((*self._scan.tiles, *self._scan.layers)):
                image = document.copy_foreign(item.image)
                if '/OC' in image:
                    del image['/OC']
                images[f'/Im{index}'] = image
            page.Resources = pikepdf.Dictionary(XObject=images)
            document.save(stream, compress_streams=False)
        pixels = _render_pdf(stream.getvalue())
        if any(
            (tile[0, 0] == _UNDECODED_COLOR).all() and (tile == _UNDECODED_COLOR).all()
            for tile in self._crop_tiles(pixels)
        ):
            raise DecodeError('it cannot be decoded')
        if self._is_transposed:
            pixels = pixels.swapaxes(0, 1)
        return np.ascontiguousarray(pixels[:: self._steps[0], :: self._steps[1]])

    def split_pixels(self, pixels: np.ndarray) -> list[np.ndarray]:
        """Invert the layout of :meth:`decode_pixels`.

        Args:
            pixels: An image of the same height and width as its result.

        Returns:
            The pixels of each tile, in the orientation in which the tile is stored.
        """
        pixels = pixels[:: self._steps[0], :: self._steps[1]]
        return self._crop_tiles(pixels.swapaxes(0, 1) if self._is_transposed else pixels)
