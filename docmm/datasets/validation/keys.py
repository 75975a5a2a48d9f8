"""Detection of misspelled keys in label files, which may also have unrelated keys."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from rapidfuzz.distance import OSA

from docmm.errors import LabelError

_MAX_SHORT_KEY_LENGTH = 4  # One edit to the first letter of such a key gives an unrelated word.
_MIN_LONG_KEY_LENGTH = 7  # Such a key is recognizable after two edits.


def _normalize_key(key: str) -> str:
    return re.sub(r'[\W_]', '', key.casefold())


def _is_misspelling(key: str, known_key: str) -> bool:
    """Compare two normalized keys."""
    if key in (f'is{known_key}', known_key.removesuffix('es')):
        return True
    if len(known_key) <= _MAX_SHORT_KEY_LENGTH and key[:1] != known_key[0]:
        return False
    allows_two_edits = (
        len(known_key) >= _MIN_LONG_KEY_LENGTH
        and abs(len(key) - len(known_key)) <= 1
        and key[0] == known_key[0]
        and not key.endswith('id')  # As in question_id.
    )
    return OSA.distance(key, known_key) <= 1 + allows_two_edits


@lru_cache(maxsize=1024)
def find_intended_key(key: str, known_keys: tuple[str, ...]) -> str | None:
    """Find the key of which another is a misspelling.

    Args:
        key: A key that is not in ``known_keys``.
        known_keys: The keys of the format.

    Returns:
        The first known key that differs from ``key`` only in case, punctuation, number, an ``is``
        prefix or a typing error. None if ``key`` is unrelated to all of them.
    """
    normalized = _normalize_key(key)
    matches = (known for known in known_keys if _is_misspelling(normalized, _normalize_key(known)))
    return next(matches, None)


def _iter_key_errors(item: Any, known_keys: tuple[str, ...], prefix: str) -> Iterator[str]:
    if not isinstance(item, dict):
        return
    for key, value in item.items():
        if key in known_keys or not (intended_key := find_intended_key(key, known_keys)):
            continue
        # Next to the known key, a similar one such as latex2 is additional data. Only a second
        # spelling with another value is ambiguous.
        is_same_word = _normalize_key(key) == _normalize_key(intended_key)
        known_value = item.get(intended_key)
        if known_value is None and value is None and intended_key in item:
            continue
        if known_value is None or (is_same_word and value not in (None, known_value)):
            name = key if key.isidentifier() else repr(key)
            yield f'{prefix}{name}: unknown key; did you mean {intended_key}?'


def check_record_keys(
    record: dict[str, Any],
    known_keys: Sequence[str],
    item_keys: Mapping[str, tuple[str, ...]] | None = None,
) -> None:
    """Reject the misspelled keys of a record, and accept unrelated ones.

    Args:
        record: A parsed JSON object.
        known_keys: The keys of the record, other than those of ``item_keys``.
        item_keys: For each key whose value is a list of objects, the keys of those objects.

    Raises:
        LabelError: A key is misspelled. The message has one line for each such key.
    """
    item_keys = item_keys or {}
    errors = list(_iter_key_errors(record, (*known_keys, *item_keys), ''))
    for field, keys in item_keys.items():
        if isinstance(items := record.get(field), list):
            for index, item in enumerate(items):
                errors += _iter_key_errors(item, keys, f'{field}[{index}].')
    if errors:
        raise LabelError('\n'.join(errors))
