"""Extraction of the glyphs of a PDF page and their geometry, as parallel arrays."""

import ctypes
import itertools
import unicodedata
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from docmm.structures.bidi import has_right_to_left
from docmm.structures.word import UNMAPPED

NO_SPACE = 0
INFERRED_SPACE = 1
EXPLICIT_SPACE = 2

_LINE_END_HYPHEN = 2  # PDFium's code for a hyphen that ends a line
_TRANSLATIONS = {code: unicodedata.normalize('NFKC', chr(code)) for code in range(0xFB00, 0xFB07)}
_TRANSLATIONS |= {0x2212: '-', 0xAD: '-'}
# By the low byte, because producers map these fonts to Latin-1 or to U+F0xx. The first key that
# occurs in a font's name applies.
_DINGBAT_FONTS = {
    'wingdings2': dict(zip(b'OPQRST\xa3', '✗✓☒☑☒☒☐', strict=True)),
    'wingdings3': {},
    'wingdings': dict(zip(b'oq\xa8x\xfd\xfe\xfb\xfcln\xa7', '☐☐☐☒☒☑✗✓●■▪', strict=True)),
}
# Only for U+F0xx: other codes of these fonts are Unicode already.
_PRIVATE_USE_FONTS = {
    'fontawesome': dict(zip(b'\x0c\x0d\x46\x96', '✓✗☑☐', strict=True)),
    'symbol': {code: chr(code) for code in b'!#%&()*+,-./0123456789:;<=>?[]_{|}'}
    | dict(zip(b'abcdefghiklmnpqrstwDSW', 'αβχδεφγηικλμνπθρστωΔΣΩ', strict=True))
    | dict(zip(b'\xa3\xae\xb0\xb1\xb3\xb4\xb7\xb9\xbb\xd6', '≤→°±≥×•≠≈√', strict=True)),
}
_document_numbers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_document_counter = itertools.count()


@dataclass
class Glyphs:
    """The glyphs of a page in content order, without blank spaces. Lengths are in pixels.

    Attributes:
        texts: The characters of each glyph, an object array of shape ``(n,)``.
        objects: The address of each glyph's text object.
        fonts: An identifier of each glyph's font, an object array.
        boxes: The outline's ``(x1, y1, x2, y2)``, shape ``(n, 4)``.
        origins: The start of each glyph on its baseline, shape ``(n, 2)``.
        directions: The unit vector along the baseline, shape ``(n, 2)``.
        advances: The length along the baseline.
        sizes: The font size.
        spaces: ``NO_SPACE``, ``INFERRED_SPACE`` or ``EXPLICIT_SPACE`` before the glyph.
        is_unmapped: Whether the font has no Unicode mapping for the glyph.
        is_invisible: Whether the glyph is not painted by design, as in an OCR layer.
        is_overflow: Whether the glyph is clipped, and continues visible text.
    """

    texts: np.ndarray
    objects: np.ndarray
    fonts: np.ndarray
    boxes: np.ndarray
    origins: np.ndarray
    directions: np.ndarray
    advances: np.ndarray
    sizes: np.ndarray
    spaces: np.ndarray
    is_unmapped: np.ndarray
    is_invisible: np.ndarray
    is_overflow: np.ndarray

    def __len__(self) -> int:
        return len(self.texts)

    def select(self, mask: np.ndarray) -> Self:
        """Return the glyphs of a boolean ``mask``. A removed glyph's space moves to the next."""
        selected = type(self)(*(getattr(self, field.name)[mask] for field in fields(self)))
        if len(indices := np.flatnonzero(mask)):
            starts = np.concatenate([[0], indices[:-1] + 1])
            selected.spaces = np.maximum.reduceat(self.spaces[: indices[-1] + 1], starts)
        return selected

    def match_texts(self, predicate: Callable[[str], bool]) -> np.ndarray:
        """Return the mask of the glyphs whose text satisfies ``predicate``."""
        texts = self.texts.tolist()
        results = {text: predicate(text) for text in set(texts)}
        return np.fromiter(map(results.__getitem__, texts), bool, len(texts))

    def measure_offsets(self, first: Any, second: Any) -> tuple[np.ndarray, np.ndarray]:
        """Locate the glyphs at the indices ``second`` relative to those at ``first``.

        Returns:
            The gap along the baseline on either side, negative for an overlap and infinite if the
            directions differ, and the height of ``second`` above the baseline of ``first``.
        """
        direction = self.directions[first]
        offset = self.origins[second] - self.origins[first]
        distance = (offset * direction).sum(-1)
        gap = np.maximum(distance - self.advances[first], -distance - self.advances[second])
        is_parallel = (direction * self.directions[second]).sum(-1) > 0.95
        rise = offset[..., 0] * direction[..., 1] - offset[..., 1] * direction[..., 0]
        return np.where(is_parallel, gap, np.inf), rise


def get_address(handle: Any) -> int:
    """Return the address of a PDFium handle, or 0 for a null handle."""
    return ctypes.addressof(handle.contents) if handle else 0


def compute_pixel_matrix(page: pdfium.PdfPage, size: tuple[int, int]) -> np.ndarray:
    """Return the 2x3 matrix from PDF space to a rendering of ``size``, with rotation and crop."""
    pixel_corners = [(0, 0), (size[0], 0), (0, size[1])]
    pdf_corners = []
    for pixel in pixel_corners:
        x = ctypes.c_double()
        y = ctypes.c_double()
        raw.FPDF_DeviceToPage(page, 0, 0, *size, 0, *pixel, x, y)
        pdf_corners.append((x.value, y.value, 1))
    return np.linalg.solve(pdf_corners, pixel_corners).T


def map_rectangles(rectangles: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Map opposite corners of shape ``(n, 4)`` to sorted boxes, by an axis-aligned ``matrix``."""
    corners = (rectangles.reshape(-1, 2) @ matrix[:, :2].T + matrix[:, 2]).reshape(-1, 4)
    first = corners[:, :2]
    second = corners[:, 2:]
    return np.hstack([np.minimum(first, second), np.maximum(first, second)])


def _call_for_characters(
    function: Any, text_page: pdfium.PdfTextPage, indices: list[int], *outputs: np.ndarray
) -> list[Any]:
    """Call ``function(text_page, index, *pointers)``, with pointers to the rows of ``outputs``.

    Passing addresses as integers is several times faster than passing ctypes objects.
    """
    result_type = ctypes.c_size_t if function is raw.FPDFText_GetTextObject else function.restype
    pointer_types = [ctypes.c_void_p] * len(outputs)
    prototype = ctypes.CFUNCTYPE(result_type, ctypes.c_void_p, ctypes.c_int, *pointer_types)
    addresses = [itertools.count(output.ctypes.data, output.strides[0]) for output in outputs]
    handles = itertools.repeat(get_address(text_page.raw))
    call: Any = ctypes.cast(function, prototype)
    return list(map(call, handles, indices, *addresses))


def _identify_fonts(page: pdfium.PdfPage, handles: list[Any]) -> list[str]:
    """Return for each font handle an identifier that is stable within its document only."""
    if page.pdf not in _document_numbers:
        _document_numbers[page.pdf] = next(_document_counter)
    identifiers: dict[int, str] = {}
    counts: Counter[str] = Counter()
    addresses = list(map(get_address, handles))
    for address, handle in dict(zip(addresses, handles, strict=True)).items():
        name = ctypes.create_string_buffer(256)
        raw.FPDFFont_GetBaseFontName(handle, name, len(name))
        byte_count = ctypes.c_size_t()
        raw.FPDFFont_GetFontData(handle, None, 0, byte_count)
        # A Type 3 font has neither a name nor a font program.
        key = f'{name.value.decode("latin-1")}/{byte_count.value if name.value else address}'
        counts[key] += 1
        identifiers[address] = f'{key}/{counts[key]}/{_document_numbers[page.pdf]}'
    return [identifiers[address] for address in addresses]


def _decode_character(code: int) -> str:
    if code == _LINE_END_HYPHEN:
        return '-'
    if code > 0x10FFFF or unicodedata.category(chr(code)) in ('Cc', 'Cn'):
        return UNMAPPED
    if 0xFB1D <= code <= 0xFDFF or 0xFE70 <= code <= 0xFEFC:  # Hebrew and Arabic presentation forms
        return unicodedata.normalize('NFKC', chr(code)).strip()
    return chr(code).translate(_TRANSLATIONS)


def _merge_ligatures(glyphs: Glyphs) -> Glyphs:
    """Merge the characters of each glyph: PDFium splits ligatures and surrogate pairs."""
    is_continuation = np.zeros(len(glyphs), bool)
    is_continuation[1:] = (
        (glyphs.objects[1:] == glyphs.objects[:-1])
        & (glyphs.boxes[1:] == glyphs.boxes[:-1]).all(1)
        & (glyphs.origins[1:] == glyphs.origins[:-1]).all(1)
    )
    for index in np.flatnonzero(is_continuation)[::-1]:
        glyphs.texts[index - 1] += glyphs.texts[index]
    for index in np.flatnonzero(is_continuation[1:] & ~is_continuation[:-1]):
        text = glyphs.texts[index].encode('utf-16', 'surrogatepass').decode('utf-16', 'replace')
        # PDFium reverses the characters of a right-to-left ligature, unless it has decomposed a
        # presentation form. The lam-alef ligatures and U+FDF2 occur in both ways.
        is_logical = text in ('لا', 'لأ', 'لإ', 'لآ', 'الله')
        glyphs.texts[index] = text[::-1] if has_right_to_left(text) and not is_logical else text
    glyphs = glyphs.select(~is_continuation)
    glyphs.texts[glyphs.match_texts(lambda text: '\ud800' <= text <= '\udfff')] = UNMAPPED
    return glyphs


def _correct_number_symbols(glyphs: Glyphs) -> None:
    """Correct signs and separators that contradict their outline's shape, in place.

    Math fonts often lack a Unicode mapping: a minus sign then has the code of ``2``, and in TeX's
    fonts a period and a comma have those of ``:`` and ``;``.
    """
    is_upright = (np.abs(glyphs.directions).max(1) > 0.999) & ~glyphs.is_invisible
    corners = glyphs.boxes.reshape(-1, 2, 2) - glyphs.origins[:, None]
    bottoms, tops = np.sort((corners * (glyphs.directions[:, ::-1] * (1, -1))[:, None]).sum(2)).T
    widths = np.ptp((corners * glyphs.directions[:, None]).sum(2), axis=1)
    heights = tops - bottoms
    is_digit = glyphs.match_texts(lambda text: '0' <= text <= '9')
    is_minus = is_upright & is_digit & (widths > 2 * heights) & (bottoms > heights) & (heights > 0)
    glyphs.texts[is_minus] = '-'
    is_separator = is_upright & np.roll(is_digit, -1) & glyphs.match_texts(set('.,:;').__contains__)
    # Limits relative to the next digit exclude fonts whose boxes are not those of the outline.
    is_separator &= (tops > 0) & (tops < 0.33 * np.roll(tops, -1))
    is_period = (np.abs(bottoms) < 0.15 * heights) & (heights < 1.3 * widths)
    glyphs.texts[is_separator & is_period] = '.'
    glyphs.texts[is_separator & (bottoms < -0.4 * heights) & (heights > 1.3 * widths)] = ','


def _apply_font_corrections(glyphs: Glyphs) -> None:
    """Decode symbol fonts, mark digit variants and correct unusual font sizes, in place."""
    is_alphanumeric = glyphs.match_texts(str.isalnum)
    extents = glyphs.boxes[:, 2:] - glyphs.boxes[:, :2]
    heights = np.where(np.abs(glyphs.directions[:, 0]) > 0.7, extents[:, 1], extents[:, 0])
    is_digit = glyphs.match_texts(str.isdigit) & (np.abs(glyphs.directions[:, 0]) > 0.999)
    shapes = extents / glyphs.sizes[:, None]
    is_font_change = (glyphs.fonts != np.roll(glyphs.fonts, 1)) & np.roll(is_digit, -1)
    is_font_change &= glyphs.fonts != np.roll(glyphs.fonts, -1)
    is_font_change &= np.roll(glyphs.spaces, -1) == NO_SPACE
    for font in set(glyphs.fonts.tolist()):
        indices = np.flatnonzero(glyphs.fonts == font)
        name = ''.join(filter(str.isalnum, font.partition('/')[0].lower()))
        for tables, high_bytes in ((_DINGBAT_FONTS, (0, 0xF0)), (_PRIVATE_USE_FONTS, (0xF0,))):
            symbols = next((table for key, table in tables.items() if key in name), {})
            for index in indices if symbols else ():
                code = ord(glyphs.texts[index][0])
                if code >> 8 in high_bytes and code & 0xFF in symbols:
                    glyphs.texts[index] = symbols[code & 0xFF]
                    glyphs.is_unmapped[index] = False
        # If two shapes map to one digit, the less common one is verified as a separate font.
        digit_indices = indices[is_digit[indices]]
        for digit in set(glyphs.texts[digit_indices].tolist()):
            group = digit_indices[glyphs.texts[digit_indices] == digit]
            median_index = group[np.argsort(shapes[group].sum(1))[len(group) // 2]]
            deviations = np.abs(shapes[group] - shapes[median_index]).max(1)
            glyphs.fonts[group[deviations > 0.003]] = f'{font}/{digit}'
        # A digit in another font than the rest of its number may be a sign, such as ± or +.
        for index in digit_indices[is_font_change[digit_indices]]:
            glyphs.fonts[index] = f'{font}/{glyphs.texts[index]}'
        samples = indices[is_alphanumeric[indices] & ~glyphs.is_invisible[indices]]
        if len(samples):
            ratio = np.sort(heights[samples] / glyphs.sizes[samples])[len(samples) * 3 // 4]
            if ratio > 1.5 or 0 < ratio < 0.25:
                glyphs.sizes[indices] *= ratio / 0.7


def _read_characters(
    page: pdfium.PdfPage, text_page: pdfium.PdfTextPage, matrix: np.ndarray
) -> Glyphs:
    all_indices = list(range(text_page.count_chars()))
    codes = _call_for_characters(raw.FPDFText_GetUnicode, text_page, all_indices)
    map_errors = _call_for_characters(raw.FPDFText_HasUnicodeMapError, text_page, all_indices)
    is_unmapped = np.array(map_errors) == 1
    blank_codes = [
        code for code in set(codes) if code in (0x200B, 0xFEFF) or chr(code % 0x110000).isspace()
    ]
    # Without a mapping, TeX's ligatures have the codes of whitespace control characters.
    is_space = np.isin(codes, blank_codes) & ~(is_unmapped & (np.array(codes) != ord(' ')))
    space_indices = np.flatnonzero(is_space)
    is_generated = _call_for_characters(raw.FPDFText_IsGenerated, text_page, space_indices.tolist())
    spaces = np.zeros(len(codes) + 1, int)
    spaces[space_indices + 1] = np.where(is_generated, INFERRED_SPACE, EXPLICIT_SPACE)
    # A space with an outline stays a glyph, until rendering shows whether it is visible.
    candidates = space_indices[(np.array(codes)[space_indices] == 32) & np.equal(is_generated, 0)]
    sides = np.zeros((len(candidates), 4))
    _call_for_characters(raw.FPDFText_GetCharBox, text_page, candidates.tolist(), *sides.T)
    outlined = candidates[(sides[:, 1::2] - sides[:, ::2]).min(1) > 0.1]
    is_space[outlined] = False
    spaces[outlined + 1] = NO_SPACE
    spaces[outlined] = EXPLICIT_SPACE
    indices = np.flatnonzero(~is_space).tolist()
    if indices:
        spaces = np.maximum.reduceat(spaces[: indices[-1] + 1], np.add([-1, *indices[:-1]], 1))

    origins = np.zeros((len(indices), 2))
    _call_for_characters(raw.FPDFText_GetCharOrigin, text_page, indices, *origins.T)
    origins = origins @ matrix[:, :2].T + matrix[:, 2]
    boxes = np.zeros((len(indices), 4))
    _call_for_characters(raw.FPDFText_GetCharBox, text_page, indices, *boxes.T)
    boxes = map_rectangles(boxes[:, [0, 2, 1, 3]], matrix)  # from left, right, bottom, top
    loose_boxes = np.zeros((len(indices), 4), np.float32)
    _call_for_characters(raw.FPDFText_GetLooseCharBox, text_page, indices, loose_boxes)
    loose_boxes = map_rectangles(loose_boxes, matrix)

    objects = np.array(_call_for_characters(raw.FPDFText_GetTextObject, text_page, indices), int)
    addresses, first_glyphs, inverse = np.unique(objects, return_index=True, return_inverse=True)
    first_indices = [indices[index] for index in first_glyphs]
    handles = [ctypes.cast(address, raw.FPDF_PAGEOBJECT) for address in addresses.tolist()]
    fonts = _identify_fonts(page, list(map(raw.FPDFTextObj_GetFont, handles)))
    modes = np.array(list(map(raw.FPDFTextObj_GetTextRenderMode, handles)))
    font_sizes = np.array(_call_for_characters(raw.FPDFText_GetFontSize, text_page, first_indices))
    matrices = np.zeros((len(handles), 6), np.float32)
    _call_for_characters(raw.FPDFText_GetMatrix, text_page, first_indices, matrices)
    x_axes = matrices[:, :2] @ matrix[:, :2].T * font_sizes[:, None]
    y_axes = matrices[:, 2:4] @ matrix[:, :2].T * font_sizes[:, None]
    directions = x_axes / np.linalg.norm(x_axes, axis=1, keepdims=True).clip(1e-9)
    sizes = np.abs(directions[:, 0] * y_axes[:, 1] - directions[:, 1] * y_axes[:, 0])
    directions = directions[inverse]

    # The center of a loose box is halfway along the advance, unless the outline starts before it.
    half_extents = (loose_boxes[:, 2:] - loose_boxes[:, :2]) / 2
    distances = ((loose_boxes[:, :2] + half_extents - origins) * directions).sum(1)
    is_axis_aligned = np.abs(directions).max(1) > 0.999
    half_lengths = (half_extents * np.abs(directions)).sum(1) * is_axis_aligned
    texts = {code: _decode_character(code) for code in set(codes)}
    return Glyphs(
        texts=np.array([texts[codes[index]] for index in indices], object),
        objects=objects,
        fonts=np.array(fonts, object)[inverse],
        boxes=boxes,
        origins=origins,
        directions=directions,
        advances=distances + np.maximum(distances, half_lengths),
        sizes=sizes[inverse],
        spaces=spaces[: len(indices)],
        is_unmapped=is_unmapped[indices],
        is_invisible=np.isin(
            modes, (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
        )[inverse],
        is_overflow=np.zeros(len(indices), bool),
    )


def read_glyphs(page: pdfium.PdfPage, matrix: np.ndarray) -> Glyphs:
    """Read every glyph of a page, visible or not.

    Args:
        page: An open page.
        matrix: The result of :func:`compute_pixel_matrix`.

    Returns:
        The glyphs, in pixels.
    """
    with closing(page.get_textpage()) as text_page:
        glyphs = _read_characters(page, text_page, matrix)
    is_finite = np.isfinite(glyphs.boxes.sum(1) + glyphs.advances + glyphs.sizes)
    glyphs = _merge_ligatures(glyphs.select(is_finite & (glyphs.sizes > 0)))
    _correct_number_symbols(glyphs)
    _apply_font_corrections(glyphs)
    glyphs.is_unmapped |= glyphs.match_texts(
        lambda text: UNMAPPED in text or unicodedata.category(text[0]) == 'Co'
    )
    return glyphs
