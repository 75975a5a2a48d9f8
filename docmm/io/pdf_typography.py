"""Interpretation of glyph positions: accents, superscripts, subscripts and leaders."""

import itertools
import unicodedata

import numpy as np

from .pdf_glyphs import NO_SPACE, Glyphs

_COMBINING_MARKS = dict(
    zip(
        '`´ˆ^˜~¯ˉ˘˙¨˚˝ˇ¸˛',
        '\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0304\u0306\u0307\u0308\u030a\u030b\u030c'
        '\u0327\u0328',
        strict=True,
    )
)
_SUPERSCRIPTS = str.maketrans(
    '0123456789+-–=()abcdefghijklmnoprstuvwxyzABDEGHIJKLMNOPRTUVW',
    '⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵀᵁⱽᵂ',
)
_SUBSCRIPTS = str.maketrans('0123456789', '₀₁₂₃₄₅₆₇₈₉')
_DOT_COUNTS = {'.': 1, '·': 1, '․': 1, '‧': 1, '∙': 1, '．': 1, '・': 1, '‥': 2, '…': 3}
_MIN_LEADER_LENGTH = 5
_MAX_SCRIPT_LENGTH = 12


def compose_accents(glyphs: Glyphs) -> Glyphs:
    """Merge each accent that is drawn over or under a letter into that letter.

    Args:
        glyphs: Their texts are modified in place.

    Returns:
        The glyphs without those accents.
    """
    is_accent = glyphs.match_texts(
        lambda text: text in _COMBINING_MARKS or unicodedata.category(text[0]) == 'Mn'
    )
    is_kept = np.ones(len(glyphs), bool)
    centers = (glyphs.boxes[:, :2] + glyphs.boxes[:, 2:]) / 2
    for index in np.flatnonzero(is_accent).tolist():
        text = glyphs.texts[index]
        bases = np.arange(max(index - 3, 0), min(index + 4, len(glyphs)))
        distances = ((centers[index] - glyphs.origins[bases]) * glyphs.directions[bases]).sum(1)
        offsets = np.abs(distances / glyphs.advances[bases].clip(1e-6) - 0.5)
        is_base = np.array([base_text[0].isalpha() for base_text in glyphs.texts[bases]])
        is_base &= np.abs(glyphs.measure_offsets(bases, index)[1]) < 0.7 * glyphs.sizes[bases]
        offsets[~is_base | is_accent[bases]] = np.inf
        if offsets.min() > 0.5:
            continue
        base = bases[offsets.argmin()]
        # In these scripts, the content order of marks is already logical.
        if '\u0900' <= text < '\u2000' and index > 0:
            base = np.flatnonzero(is_kept[:index])[-1:].sum()
        letter = glyphs.texts[base].replace('ı', 'i').replace('ȷ', 'j')
        glyphs.texts[base] = unicodedata.normalize('NFC', letter + _COMBINING_MARKS.get(text, text))
        is_kept[index] = False
        if base == index + 1:
            glyphs.spaces[base] = NO_SPACE
    return glyphs.select(is_kept)


def convert_scripts(glyphs: Glyphs) -> None:
    """Replace superscripts and subscript digits with their Unicode characters.

    Args:
        glyphs: Their texts are modified in place.
    """
    gaps, rises = glyphs.measure_offsets(slice(None, -1), slice(1, None))
    sizes = np.maximum(glyphs.sizes[:-1], glyphs.sizes[1:])
    is_run_end = (np.abs(rises) > 0.05 * sizes) | (gaps > 0.4 * sizes)
    starts = np.concatenate([[0], np.flatnonzero(is_run_end) + 1, [len(glyphs)]]).tolist()
    is_attached = np.concatenate([[False], (gaps < 0.4 * sizes) & (gaps > -sizes), [False]])
    is_script = np.zeros(len(glyphs), bool)
    for start, end in itertools.pairwise(starts):
        if end - start > _MAX_SCRIPT_LENGTH or glyphs.is_invisible[start]:
            continue
        candidates = [(start - 1, start)] if is_attached[start] else []
        if is_attached[end] and end - start <= 4:  # a marker before its word
            candidates.append((end, end - 1))
        text = ''.join(glyphs.texts[start:end])
        for base, index in candidates:
            if is_script[base] and base > 0:  # a superscript after a subscript
                base = int(np.flatnonzero(~is_script[:base])[-1:].sum())
            base_text = glyphs.texts[base]
            if not (base_text.isalnum() or base_text in '.,:;)]%*°’”\'"/'):
                continue
            gap, rise = np.divide(glyphs.measure_offsets(base, index), glyphs.sizes[base])
            ratio = glyphs.sizes[start:end].max() / glyphs.sizes[base]
            is_smaller = 0.4 < ratio < 0.88
            is_marker = base < index and ratio < 1.02 and gap < 0.12 and rise > 0.25
            is_marker &= text.isdigit() and len(text) < 3
            if 0.15 < rise < 0.75 and (is_smaller or is_marker):
                # A partial conversion would make a word unreadable.
                is_convertible = all(ord(item) in _SUPERSCRIPTS for item in text if item.isalpha())
                table = _SUPERSCRIPTS if is_convertible else {}
            elif -0.45 < rise < -0.07 and is_smaller and base < index and gap < 0.2:
                table = _SUBSCRIPTS if text.isdigit() else {}
            else:
                continue
            glyphs.texts[start:end] = [item.translate(table) for item in glyphs.texts[start:end]]
            is_script[start:end] = True
            break


def _trim_punctuation(glyphs: Glyphs, run: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Exclude from a leader the period of an abbreviation, and a leading decimal point."""
    if len(run) < 4:
        return run
    spacing = np.median(gaps[run[1:]])
    if gaps[run[0]] < 0.08 and abs(gaps[run[1]] - spacing) > 0.08 and gaps[run[1]] > 0.1:
        run = run[1:]
    following = run[-1] + 1
    if gaps[following] < 0.08 and glyphs.texts[following].isdigit():
        return run[:-1] if abs(gaps[run[-1]] - spacing) > 0.08 else run
    return run


def find_leaders(glyphs: Glyphs) -> np.ndarray:
    """Find the rows of dots, hyphens or underscores that lead from a label to a value.

    Args:
        glyphs: At least one glyph.

    Returns:
        A boolean mask of shape ``(n,)``. An ellipsis or a placeholder such as ``..`` is no leader.
    """
    distances, rises = glyphs.measure_offsets(slice(None, -1), slice(1, None))
    distances = np.where(np.abs(rises) < 0.4 * glyphs.sizes[1:], distances, np.inf)
    gaps = np.concatenate([[np.inf], distances / glyphs.sizes[1:], [np.inf]])  # before each glyph
    is_leader = np.zeros(len(glyphs), bool)
    short_runs = []
    leader_ends = []
    for characters in (_DOT_COUNTS, {'_': 1}, {'-': 1}):
        indices = np.flatnonzero(glyphs.match_texts(characters.__contains__))
        is_start = (np.diff(indices) > 1) | (gaps[indices[1:]] > 1)
        for run in np.split(indices, np.flatnonzero(is_start) + 1):
            if len(run) < 2:
                continue
            length = sum(characters[text] for text in glyphs.texts[run])
            has_label = gaps[run[0]] < 1.2
            if length < _MIN_LEADER_LENGTH:
                short_runs += [run] if has_label and characters is _DOT_COUNTS else []
            elif has_label or characters is _DOT_COUNTS:
                is_leader[_trim_punctuation(glyphs, run, gaps)] = True
                leader_ends.append(run[-1])
    # A long label leaves room for only a few dots, which end where the other leaders do.
    for run in short_runs if leader_ends else ():
        distances, rises = glyphs.measure_offsets(run[-1], np.array(leader_ends))
        size = glyphs.sizes[run[-1]]
        is_leader[run] = ((distances < 0.5 * size) & (np.abs(rises) < 8 * size)).any()
    return is_leader
