"""Validation of ``spotting`` labels."""

from typing import Any

from docmm.structures import Word
from docmm.structures.labels import flatten_points

from .common import ImageSize, is_finite_number, validate_box


def _validate_polygon(polygon: Any, field: str, image_size: ImageSize) -> list[str]:
    coordinates = flatten_points(polygon) if isinstance(polygon, list) else []
    if len(coordinates) < 6 or len(coordinates) % 2 or not all(map(is_finite_number, coordinates)):
        return [f'{field}: expected at least 3 points [x1, y1, x2, y2, ...], got {polygon!r:.60}']
    return validate_box(list(Word(tuple(coordinates), '').bbox), field, image_size)


def validate_word(word: Any, field: str, image_size: ImageSize) -> list[str]:
    """Validate a serialized word.

    Args:
        word: Expected to be a dict with ``text``, and a ``polygon`` or a ``bbox``.
        field: The path of ``word`` in the label.
        image_size: The size of the image.

    Returns:
        At most one error message.
    """
    if not (isinstance(word, dict) and 'text' in word and isinstance(word['text'], str | None)):
        return [f'{field}.text: expected a string, or null for an ignored region']
    if polygon := word.get('polygon'):
        return _validate_polygon(polygon, f'{field}.polygon', image_size)
    return validate_box(word.get('bbox'), f'{field}.bbox', image_size)


def validate_words(words: Any, image_size: ImageSize) -> list[str]:
    """Validate serialized words.

    Args:
        words: Expected to be a list of dicts with ``text``, and a ``polygon`` or a ``bbox``.
        image_size: The size of the image.

    Returns:
        The error messages.
    """
    if not isinstance(words, list):
        return [f'words: expected a list, got {words!r:.40}']
    errors = []
    for index, word in enumerate(words):
        errors += validate_word(word, f'words[{index}]', image_size)
    return errors


def validate_spotting_label(label: dict[str, Any], image_size: ImageSize) -> list[str]:
    """Validate a ``spotting`` label.

    Args:
        label: A serialized ``WordsLabel``.
        image_size: The size of the image.

    Returns:
        The error messages.
    """
    errors = validate_words(label['words'], image_size)
    for name, value in label.items():
        if name != 'words' and value not in (False, True):
            errors.append(f'{name}: expected true or false, got {value!r:.40}')
    return errors
