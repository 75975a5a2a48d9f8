"""Grouping of PDF glyphs into words."""

import unicodedata
from dataclasses import replace

import numpy as np

from docmm.structures import Word
from docmm.structures.bidi import has_right_to_left, to_logical_order

from .pdf_glyphs import EXPLICIT_SPACE, INFERRED_SPACE, Glyphs

_ASCENT = 0.85  # in font sizes
_DESCENT = 0.22


def _find_vertical_steps(glyphs: Glyphs, rises: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Return whether each glyph but the first continues a column of upright East Asian glyphs."""
    is_wide = glyphs.match_texts(lambda text: unicodedata.east_asian_width(text[0]) in 'WF')
    is_step = is_wide[:-1] & is_wide[1:] & (gaps < -0.3) & (rises < -0.7) & (rises > -1.3)
    return is_step & (glyphs.objects[:-1] == glyphs.objects[1:])


def _find_word_starts(glyphs: Glyphs, is_leader: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of the first glyph of each word, and whether that word is vertical."""
    sizes = np.maximum(glyphs.sizes[:-1], glyphs.sizes[1:])
    gaps, rises = np.divide(glyphs.measure_offsets(slice(None, -1), slice(1, None)), sizes)
    spaces = glyphs.spaces[1:]
    is_digit = glyphs.match_texts(str.isdigit)
    is_numeric = is_digit | glyphs.match_texts(lambda text: text in '.,%-+()')
    is_in_number = is_numeric[:-1] & is_numeric[1:]
    # A space character separates words only if it leaves a gap, in font sizes, on the page.
    max_gaps = np.select(
        [spaces == EXPLICIT_SPACE, spaces == INFERRED_SPACE],
        [np.where(is_in_number, 0.08, -0.15), np.where(is_in_number, 0.15, 0.06)],
        0.33,
    )
    # TeX's math mode adds a thin space after a thousands separator.
    is_separator = (glyphs.texts == ',') & np.roll(is_digit, 1)
    for offset in (1, 2, 3):
        is_separator &= np.roll(is_digit, -offset)
    max_gaps[is_separator[:-1] & (spaces != EXPLICIT_SPACE)] = 0.2
    is_break = (gaps > max_gaps) | (np.abs(rises) > 0.65) | (is_leader[:-1] != is_leader[1:])
    is_break[is_leader[:-1] & is_leader[1:] & (gaps < 1) & (np.abs(rises) < 0.4)] = False
    is_break |= glyphs.is_invisible[:-1] != glyphs.is_invisible[1:]
    # Text that runs into the text of another cell.
    is_new_object = glyphs.objects[:-1] != glyphs.objects[1:]
    is_break |= is_new_object & (gaps < -0.3) & (np.abs(rises) < 0.05)
    is_break |= is_new_object & glyphs.is_overflow[:-1] & ~glyphs.is_overflow[1:]
    is_vertical_step = _find_vertical_steps(glyphs, rises, gaps)
    starts = np.concatenate([[0], np.flatnonzero(is_break & ~is_vertical_step) + 1])
    return starts, np.append(is_vertical_step, False)[starts]


def _compute_polygons(glyphs: Glyphs, starts: np.ndarray) -> np.ndarray:
    """Return the rectangle around the unclipped glyphs of each word, shape ``(n, 8)``."""
    x_axes = glyphs.directions[starts]
    y_axes = x_axes[:, ::-1] * (-1, 1)
    counts = np.diff(starts, append=len(glyphs))
    is_axis_aligned = np.abs(glyphs.directions).max(1) > 0.999
    ranges = []
    for axes, before, after in (
        (x_axes, 0, glyphs.advances),
        (y_axes, _ASCENT * glyphs.sizes, _DESCENT * glyphs.sizes),
    ):
        glyph_axes = np.repeat(axes, counts, 0)
        origins = (glyphs.origins * glyph_axes).sum(1)
        outline_sides = [(side * glyph_axes).sum(1) for side in np.hsplit(glyphs.boxes, 2)]
        sides = [
            origins - before,
            origins + after,
            *np.where(is_axis_aligned, outline_sides, origins),
        ]
        lows = np.where(glyphs.is_overflow, 1e9, np.min(sides, 0))
        highs = np.where(glyphs.is_overflow, -1e9, np.max(sides, 0))
        ranges.append(np.minimum.reduceat(lows, starts)[:, None] * axes)
        ranges.append(np.maximum.reduceat(highs, starts)[:, None] * axes)
    left, right, top, bottom = ranges
    return np.hstack([left + top, right + top, right + bottom, left + bottom])


def _select_font(fonts: list[str]) -> str:
    """Select the font by which a word is verified: that of a digit variant, if it has one."""
    return max(set(fonts), key=lambda font: (font.count('/'), font))


def group_words(glyphs: Glyphs, is_leader: np.ndarray) -> list[Word]:
    """Group glyphs into words.

    Args:
        glyphs: At least one glyph.
        is_leader: The mask of the glyphs that belong to leaders.

    Returns:
        The words in content order. Clipped overflow is part of the text of the visible word that
        it continues, and a leader is a word with an empty text.
    """
    starts, is_vertical = _find_word_starts(glyphs, is_leader)
    polygons = _compute_polygons(glyphs, starts).tolist()
    is_unmapped = np.logical_or.reduceat(glyphs.is_unmapped, starts).tolist()
    overflow_counts = np.add.reduceat(glyphs.is_overflow.astype(int), starts).tolist()
    sizes = np.maximum.reduceat(glyphs.sizes, starts).tolist()
    ends = [*starts[1:].tolist(), len(glyphs)]
    texts = glyphs.texts.tolist()
    fonts = glyphs.fonts.tolist()
    words: list[Word] = []
    prefix = ''
    for index, (start, end) in enumerate(zip(starts.tolist(), ends, strict=True)):
        text = '' if is_leader[start] else ''.join(texts[start:end])
        if has_right_to_left(text):
            order = np.argsort(glyphs.origins[start:end] @ glyphs.directions[start], kind='stable')
            text = to_logical_order(glyphs.texts[start:end][order].tolist(), '')
        if overflow_counts[index] == end - start:
            if words and not prefix and _is_continuation(glyphs, start):
                words[-1] = replace(words[-1], text=f'{words[-1].text} {text}'.strip(), font='')
            else:
                prefix += f'{text} '
            continue
        words.append(
            Word(
                tuple(polygons[index]),
                (prefix + text).strip(),
                0.0 if is_unmapped[index] and text else 1.0,
                source='ocr_layer' if glyphs.is_invisible[start] else 'pdf',
                font='' if prefix or overflow_counts[index] else _select_font(fonts[start:end]),
                font_size=sizes[index],
                is_vertical=bool(is_vertical[index]),
            )
        )
        prefix = ''
    return words


def _is_continuation(glyphs: Glyphs, index: int) -> bool:
    """Test whether an overflow glyph belongs to the text before it, not to the text after it."""
    if glyphs.objects[index] == glyphs.objects[index - 1]:
        return True
    if not glyphs.is_overflow[index:][glyphs.objects[index:] == glyphs.objects[index]].all():
        return False
    gap, rise = glyphs.measure_offsets(index - 1, index)
    size = glyphs.sizes[index]
    return bool(-1.7 * size < rise < -0.5 * size or (gap < size and abs(rise) < 0.5 * size))
