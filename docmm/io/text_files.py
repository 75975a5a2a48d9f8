"""Size-limited readers of text lines, JSON and XML. They accept a byte-order mark, CRLF and CR."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from docmm.errors import DecodeError, InputError, LimitExceededError

from .files import add_error_context

MAX_RECORD_BYTES = 16_000_000
"""The size limit of one line, or of the label file of one image or PDF."""
MAX_DATASET_BYTES = 2_000_000_000
"""The size limit of a label file that covers a dataset and must be loaded at once."""
MAX_JSON_DEPTH = 64
NOT_UTF8_MESSAGE = 'the text is not UTF-8; save the file as UTF-8'
_TOO_DEEP_MESSAGE = f'the JSON nesting depth exceeds the limit of {MAX_JSON_DEPTH}'


def iter_numbered_lines(path: Path) -> Iterator[tuple[str, bytes]]:
    """Iterate over the non-blank lines of a file.

    Args:
        path: The file. Its lines end in LF, CRLF or CR.

    Yields:
        ``(location, line)``. The location is ``FILE_NAME:LINE_NUMBER``, counted from 1.

    Raises:
        LimitExceededError: A line is longer than ``MAX_RECORD_BYTES``.
    """
    # Latin-1 maps each byte to one character, so text mode only translates the line ends.
    with path.open(encoding='latin-1') as stream:
        read_line = partial(stream.readline, MAX_RECORD_BYTES + 1)
        for line_number, text in enumerate(iter(read_line, ''), 1):
            line = text.encode('latin-1')
            if len(line) > MAX_RECORD_BYTES:
                raise LimitExceededError(
                    f'{path}:{line_number}: the line exceeds the limit of '
                    f'{MAX_RECORD_BYTES:,} bytes'
                )
            if line.removeprefix(codecs.BOM_UTF8).strip():
                yield f'{path.name}:{line_number}', line


def read_bytes(path: Path, max_bytes: int = MAX_RECORD_BYTES) -> bytes:
    """Read a file of limited size.

    Args:
        path: The file.
        max_bytes: The size limit.

    Returns:
        The content of the file.

    Raises:
        LimitExceededError: The file is larger than ``max_bytes``.
    """
    size = path.stat().st_size
    if size > max_bytes:
        raise LimitExceededError(
            f'the file size of {size:,} bytes exceeds the limit of {max_bytes:,} bytes'
        )
    return path.read_bytes()


def decode_text(content: bytes) -> str:
    """Decode UTF-8.

    Args:
        content: UTF-8 with or without a byte-order mark.

    Returns:
        The text, without the byte-order mark.

    Raises:
        DecodeError: ``content`` is not valid UTF-8.
    """
    try:
        return content.decode('utf-8-sig')
    except UnicodeDecodeError:
        raise DecodeError(NOT_UTF8_MESSAGE) from None


def read_text(path: Path) -> str:
    """Read a UTF-8 file of any size.

    Args:
        path: The file.

    Returns:
        The text, without a byte-order mark.

    Raises:
        DecodeError: The file is not valid UTF-8.
    """
    with add_error_context(path):
        return decode_text(path.read_bytes())


def _is_nested_too_deeply(root: Any) -> bool:
    containers = [root]
    for _ in range(MAX_JSON_DEPTH):
        containers = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
            if isinstance(child, dict | list)
        ]
    return bool(containers)


@contextmanager
def translate_json_errors() -> Iterator[None]:
    """Translate the errors for the limits of the ``json`` module. Syntax errors propagate.

    Raises:
        LimitExceededError: The recursion limit is reached, or an integer is too long.
    """
    try:
        yield
    except (json.JSONDecodeError, InputError):
        raise
    except RecursionError:
        raise LimitExceededError(_TOO_DEEP_MESSAGE) from None
    except ValueError:
        raise LimitExceededError('an integer has too many digits') from None


def check_json_root(value: Any, root_type: type) -> None:
    """Check the type and the nesting depth of parsed JSON.

    Args:
        value: The root value.
        root_type: Its expected type: ``dict`` or ``list``.

    Raises:
        DecodeError: ``value`` is not of ``root_type``.
        LimitExceededError: The depth exceeds ``MAX_JSON_DEPTH``.
    """
    if not isinstance(value, root_type):
        expected = 'object' if root_type is dict else 'list'
        raise DecodeError(f'expected a JSON {expected}, got {type(value).__name__}')
    if _is_nested_too_deeply(value):
        raise LimitExceededError(_TOO_DEEP_MESSAGE)


def parse_json(content: bytes, root_type: type = dict) -> Any:
    """Parse JSON.

    Args:
        content: UTF-8 JSON.
        root_type: The expected type of the root value: ``dict`` or ``list``.

    Returns:
        The root value.

    Raises:
        DecodeError: ``content`` is malformed, or its root is not of ``root_type``.
        LimitExceededError: The depth exceeds ``MAX_JSON_DEPTH``, or an integer is too long.
    """
    text = decode_text(content)
    try:
        with translate_json_errors():
            value = json.loads(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(' at')
        raise DecodeError(f'not valid JSON: {cause} at character {error.pos + 1}') from None
    check_json_root(value, root_type)
    return value


def read_json(path: Path, root_type: type = dict, max_bytes: int = MAX_RECORD_BYTES) -> Any:
    """Read a JSON file.

    Args:
        path: The file.
        root_type: The expected type of the root value: ``dict`` or ``list``.
        max_bytes: The size limit.

    Returns:
        The root value.

    Raises:
        InputError: As for :func:`read_bytes` and :func:`parse_json`, prefixed with ``path``.
    """
    with add_error_context(path):
        return parse_json(read_bytes(path, max_bytes), root_type)


def parse_xml(content: bytes) -> ElementTree.Element:
    """Parse XML.

    Args:
        content: XML, optionally preceded by a UTF-8 byte-order mark and whitespace.

    Returns:
        The root element.

    Raises:
        DecodeError: ``content`` is malformed, or declares an unsupported encoding.
    """
    try:
        # The parser rejects anything before the XML declaration, even a blank line.
        return ElementTree.fromstring(content.removeprefix(codecs.BOM_UTF8).lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DecodeError(str(error)) from None


def read_xml(path: Path) -> ElementTree.Element:
    """Read an XML file of at most ``MAX_RECORD_BYTES``.

    Args:
        path: The file.

    Returns:
        The root element.

    Raises:
        InputError: As for :func:`read_bytes` and :func:`parse_xml`, prefixed with ``path``.
    """
    with add_error_context(path):
        return parse_xml(read_bytes(path))
