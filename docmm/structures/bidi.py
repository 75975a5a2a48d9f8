"""Conversion from the visual order of a text line to its logical order."""

import re
import unicodedata
from collections.abc import Sequence

_MIRRORED_BRACKETS = str.maketrans('()[]{}', ')(][}{')


def has_right_to_left(text: str) -> bool:
    """Test whether ``text`` contains a letter of a right-to-left script."""
    return not text.isascii() and any(
        unicodedata.bidirectional(character) in ('R', 'AL') for character in text
    )


def _classify_item(text: str) -> str:
    """Return R or L by script, D for a number, T for its sign or unit, and N otherwise."""
    if has_right_to_left(text):
        return 'R'
    classes = set(map(unicodedata.bidirectional, text))
    if 'L' in classes:
        return 'L'
    if classes & {'EN', 'AN'}:
        return 'D'
    return 'T' if classes == {'ET'} else 'N'


def to_logical_order(items: Sequence[str], separator: str) -> str:
    """Join the items of a line in reading order.

    This inverts the Unicode bidirectional algorithm for one embedding level. The line is
    right-to-left unless most of its items are left-to-right.

    Args:
        items: The glyphs of a word, or the words of a line, from left to right. The text within an
            item is in logical order.
        separator: An empty string for glyphs, or a space for words.

    Returns:
        The text in logical order.
    """
    if not any(map(has_right_to_left, items)):
        return separator.join(items)
    classes = ''.join(map(_classify_item, items))
    is_right_to_left = classes.count('R') >= classes.count('L') or classes[0] == classes[-1] == 'R'
    if not is_right_to_left:
        pattern = 'R([RDTN]*R)?'
    else:
        # The digits of one number run left to right, but consecutive numbers do not.
        pattern = 'L([LDTN]*[LD])?' + ('' if separator else '|T?D(N?D)*T?')
    ordered = list(items)
    for match in re.finditer(pattern, classes):
        ordered[match.start() : match.end()] = ordered[match.start() : match.end()][::-1]
    text = separator.join(ordered[::-1] if is_right_to_left else ordered)
    # Producers disagree on whether a mirrored bracket maps to its shape or to its meaning.
    if separator and re.fullmatch(r'[^()\[\]]*([)\]][^()\[\]]*[(\[][^()\[\]]*)+', text):
        return text.translate(_MIRRORED_BRACKETS)
    return text
