"""A document's fields as a nested record, and its serialization as a token sequence."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from docmm.errors import LabelError, LimitExceededError

type Value = Any
"""A string, a dict of values, or a list of strings and dicts. None of its elements is empty."""

MAX_DEPTH = 16
"""The limit on the nesting depth of a value."""
BYTE_TOKENS = [chr(byte) for byte in range(256)]
"""One token for each byte. Text is tokenized as UTF-8, so none is out of vocabulary."""
ITEM_TOKEN = '<item>'
"""The token that starts a list item."""
CLOSE_TOKEN = '</key>'
"""The token that ends the value of a key."""


def normalize_field_key(key: str) -> str:
    """Normalize the key of a field.

    Args:
        key: The key as it appears in a label.

    Returns:
        The stripped key in Unicode NFC.
    """
    return unicodedata.normalize('NFC', key.strip())


def normalize_field_value(value: Any, field: str = 'fields', depth: int = 0) -> Value | None:
    """Convert strings to NFC, collapse their whitespace, and drop empty elements, recursively.

    Args:
        value: A parsed JSON value. Integers become strings.
        field: The path of ``value`` in the label, for error messages.
        depth: The nesting depth of ``value``.

    Returns:
        The normalized value, or None if all of it is empty.

    Raises:
        LabelError: It contains a float, a boolean, or a list directly inside a list.
        LimitExceededError: It is nested deeper than ``MAX_DEPTH``.
    """
    if depth > MAX_DEPTH:
        raise LimitExceededError(f'{field}: the nesting depth exceeds the limit of {MAX_DEPTH}')
    if isinstance(value, dict):
        children = {}
        for key, child in value.items():
            if normalized := normalize_field_value(child, f'{field}.{key}', depth + 1):
                children[normalize_field_key(key)] = normalized
        return children or None
    if isinstance(value, list):
        if any(isinstance(item, list) for item in value):
            raise LabelError(f'{field}: expected a list of strings and objects, got a nested list')
        items = [
            normalize_field_value(item, f'{field}[{index}]', depth + 1)
            for index, item in enumerate(value)
        ]
        return [item for item in items if item] or None
    if isinstance(value, float | bool):
        raise LabelError(
            f'{field}: {value} does not say how it is printed; '
            f'expected a string, got a {type(value).__name__}'
        )
    text = '' if value is None else unicodedata.normalize('NFC', str(value))
    return ' '.join(text.split()) or None


def iter_leaves(value: Value, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Iterate over the strings of a value, depth first.

    Args:
        value: A normalized value, or None.
        path: The keys from the root to ``value``.

    Yields:
        ``(path, text)``. A path contains no list indices.
    """
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from iter_leaves(child, (*path, key))
    else:
        for item in value or ():
            yield from iter_leaves(item, path)


def make_key_token(key: str, inner: bool = False) -> str:
    """Make the token that starts the value of a key.

    Args:
        key: The key.
        inner: Whether the key is nested inside a field.

    Returns:
        ``<inner KEY>`` if ``inner``, otherwise ``<key KEY>``.
    """
    return f'<{"inner" if inner else "key"} {key}>'


def get_key_name(token: str) -> str:
    """Get the key of a key token.

    Args:
        token: The output of :func:`make_key_token`.

    Returns:
        The key.
    """
    return token[:-1].partition(' ')[2]


def to_tokens(value: Value | None, inner: bool = False) -> list[str]:
    """Serialize a value as tokens.

    Args:
        value: A normalized value, or None.
        inner: Whether the value is inside a field, as opposed to being a whole record.

    Returns:
        The tokens, with keys in sorted order. Empty for None.
    """
    if isinstance(value, str):
        return [BYTE_TOKENS[byte] for byte in value.encode()]
    tokens = []
    if isinstance(value, dict):
        for key in sorted(value):
            tokens += [make_key_token(key, inner), *to_tokens(value[key], inner=True), CLOSE_TOKEN]
    else:
        for item in value or ():
            tokens += [ITEM_TOKEN, *to_tokens(item, inner)]
    return tokens


def _parse_value(tokens: Iterator[str], depth: int) -> Value | None:
    """Consume one value and its ``CLOSE_TOKEN``. An item's keys take precedence over its text."""
    text = bytearray()
    children: dict[str, Value] = {}
    items = [(text, children)]
    for token in tokens:
        if token == CLOSE_TOKEN and depth:
            break
        if token == ITEM_TOKEN:
            text = bytearray()
            children = {}
            items.append((text, children))
        elif len(token) == 1:
            text.append(ord(token))
        elif ' ' in token and depth < MAX_DEPTH:  # Only key tokens contain a space.
            child = _parse_value(tokens, depth + 1)
            if child:
                children.setdefault(get_key_name(token), child)
    values = [children or text.decode(errors='replace').strip() for text, children in items]
    if len(values) == 1:
        return values[0] or None
    return [value for value in values if value] or None


def from_tokens(tokens: Iterable[str]) -> Value | None:
    """Deserialize a value. This is the inverse of :func:`to_tokens`.

    Args:
        tokens: Any token sequence. A malformed one is parsed on a best-effort basis.

    Returns:
        The value, or None if it is empty.
    """
    return _parse_value(iter(tokens), 0)
