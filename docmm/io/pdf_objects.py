"""Access to the text objects and images of a PDF page, and rendering without some of them."""

import ctypes
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from .pdf_glyphs import get_address

_RENDER_FLAGS = raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER


def _has_artifact_mark(handle: raw.FPDF_PAGEOBJECT, needs_subtype: bool = False) -> bool:
    """Test whether an object is in an ``Artifact`` sequence.

    With ``needs_subtype``, it must be a watermark, header or footer. PDFium cannot read which.
    """
    for index in range(raw.FPDFPageObj_CountMarks(handle)):
        name = (ctypes.c_ushort * 16)()
        mark = raw.FPDFPageObj_GetMark(handle, index)
        raw.FPDFPageObjMark_GetName(mark, name, ctypes.sizeof(name), ctypes.c_ulong())
        if bytes(name).decode('utf-16-le', 'replace').rstrip('\0') == 'Artifact' and (
            not needs_subtype or raw.FPDFPageObjMark_GetParamValueType(mark, b'Subtype')
        ):
            return True
    return False


class PageRenderer:
    """Renders an open page with a subset of its text objects and images.

    Args:
        page: The page, which is unchanged after each call.
        size: The ``(width, height)`` of the page in pixels.
        matrix: The 2x3 matrix from PDF space to those pixels.

    Attributes:
        text_objects: By address, the handle and the matrix from its content stream to pixels.
        images: By address, the handle and the box in pixels.
    """

    def __init__(self, page: pdfium.PdfPage, size: tuple[int, int], matrix: np.ndarray) -> None:
        self.page = page
        self.size = size
        self.matrix = matrix
        self.text_objects: dict[int, tuple[raw.FPDF_PAGEOBJECT, np.ndarray]] = {}
        self.images: dict[int, tuple[raw.FPDF_PAGEOBJECT, np.ndarray]] = {}
        self._artifact_objects: set[int] = set()
        count = raw.FPDFPage_CountObjects(page)
        self._collect_objects((raw.FPDFPage_GetObject(page, i) for i in range(count)), matrix)

    def _collect_objects(self, handles: Iterator[raw.FPDF_PAGEOBJECT], matrix: np.ndarray) -> None:
        for handle in handles:
            kind = raw.FPDFPageObj_GetType(handle)
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self.text_objects[get_address(handle)] = (handle, matrix)
            elif kind in (raw.FPDF_PAGEOBJ_FORM, raw.FPDF_PAGEOBJ_IMAGE):
                values = raw.FS_MATRIX()
                raw.FPDFPageObj_GetMatrix(handle, values)
                rows = [(values.a, values.c, values.e), (values.b, values.d, values.f), (0, 0, 1)]
                child_matrix = matrix @ np.array(rows)
                if kind == raw.FPDF_PAGEOBJ_IMAGE:
                    corners = child_matrix @ [(0, 1, 0, 1), (0, 0, 1, 1), (1, 1, 1, 1)]
                    box = np.concatenate([corners.min(1), corners.max(1)])
                    self.images[get_address(handle)] = (handle, box)
                else:
                    indices = range(raw.FPDFFormObj_CountObjects(handle))
                    children = [raw.FPDFFormObj_GetObject(handle, index) for index in indices]
                    text_count = len(self.text_objects)
                    self._collect_objects(iter(children), child_matrix)
                    if _has_artifact_mark(handle, needs_subtype=True):
                        self._artifact_objects.update(list(self.text_objects)[text_count:])

    @contextmanager
    def exclude_objects(self, addresses: Collection[int]) -> Iterator[None]:
        """Deactivate text objects and images, for rendering and for text extraction."""
        objects = self.text_objects | self.images
        handles = [objects[address][0] for address in addresses if address in objects]
        try:
            for handle in handles:
                raw.FPDFPageObj_SetIsActive(handle, False)
            yield
        finally:
            for handle in handles:
                raw.FPDFPageObj_SetIsActive(handle, True)

    def render(
        self, size: tuple[int, int], region: list[int], excluded: Collection[int] = ()
    ) -> np.ndarray:
        """Render ``region`` of the page at ``size`` to RGB, without the ``excluded`` objects."""
        x1, y1, x2, y2 = region
        pixels = np.full((y2 - y1, x2 - x1, 3), 255, np.uint8)
        bitmap = raw.FPDFBitmap_CreateEx(
            x2 - x1, y2 - y1, raw.FPDFBitmap_BGR, pixels.ctypes.data, pixels.strides[0]
        )
        arguments = (bitmap, self.page, -x1, -y1, *size, 0, _RENDER_FLAGS)
        try:
            with self.exclude_objects(excluded):
                raw.FPDF_RenderPageBitmap(*arguments)
            if self.page.formenv:
                raw.FPDF_FFLDraw(self.page.formenv, *arguments)
        finally:
            raw.FPDFBitmap_Destroy(bitmap)
        return pixels

    def has_page_image(self) -> bool:
        """Test whether images cover most of the page, as in a scan."""
        area = sum((box[2:] - box[:2]).prod() for _, box in self.images.values())
        return bool(area > 0.5 * self.size[0] * self.size[1])

    def get_clip_box(self, address: int) -> np.ndarray | None:
        """Return the bounds in pixels of a text object's clipping path, if it has one."""
        if address not in self.text_objects:
            return None
        handle, matrix = self.text_objects[address]
        clip_path = raw.FPDFPageObj_GetClipPath(handle)
        boxes = []
        x = ctypes.c_float()
        y = ctypes.c_float()
        for path_index in range(raw.FPDFClipPath_CountPaths(clip_path)):
            points = []
            for index in range(raw.FPDFClipPath_CountPathSegments(clip_path, path_index)):
                segment = raw.FPDFClipPath_GetPathSegment(clip_path, path_index, index)
                raw.FPDFPathSegment_GetPoint(segment, x, y)
                points.append((x.value, y.value, 1))
            if points:
                mapped = points @ matrix.T
                boxes.append([*mapped.min(0), *mapped.max(0)])
        return np.concatenate([np.max(boxes, 0)[:2], np.min(boxes, 0)[2:]]) if boxes else None

    def is_artifact(self, address: int) -> bool:
        """Test whether a text object is tagged as not being part of the document's content."""
        if address not in self.text_objects:
            return False
        handle = self.text_objects[address][0]
        return address in self._artifact_objects or _has_artifact_mark(handle)
