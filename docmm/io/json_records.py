"""A streaming reader of JSON objects: JSON Lines, pretty-printed objects, or an array."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from docmm.errors import DecodeError, InputError, LimitExceededError

from .text_files import MAX_RECORD_BYTES, NOT_UTF8_MESSAGE, check_json_root, translate_json_errors

type JsonRecord = dict[str, Any] | InputError
"""A parsed object, or the error that prevents parsing it."""

_CHUNK_LENGTH = 65_536  # In characters.
# Concatenated files have a byte-order mark before a record other than the first.
_SEPARATOR_PATTERN = re.compile(r'[\s,\ufeff]*')
_INDENTATION_PATTERN = re.compile(r'[ \t]*')
_LINE_CONTENT_PATTERN = re.compile(r'[^\n]*')
_UNDECODABLE_PATTERN = re.compile('[\udc80-\udcff]')  # The output of surrogateescape.


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, and reject a duplicate key whose value would be lost."""
    result = dict(pairs)
    if len(result) < len(pairs):
        for key, value in pairs:
            if value != result[key]:
                raise DecodeError(f'duplicate key {key!r:.40} with different values')
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_build_object)


class _Scanner:
    """A cursor in a text stream, which buffers little more than the current record.

    Attributes:
        line_number: The line of the cursor, counted from 1.
        column: The number of characters between the start of that line and the cursor.
        is_array_file: Whether the file starts with an array. If so, line length is unlimited.
    """

    def __init__(self, stream: TextIO, path: Path) -> None:
        self._stream = stream
        self._path = path
        self._buffer = ''
        self._offset = 0
        self.line_number = 1
        self.column = 0
        self.is_array_file = False

    def _check_length(self, length: int, subject: str) -> None:
        if length > MAX_RECORD_BYTES:
            raise LimitExceededError(
                f'{self._path}:{self.line_number}: the {subject} exceeds the limit of '
                f'{MAX_RECORD_BYTES:,} bytes'
            )

    def _extend_buffer(self) -> bool:
        """Double the text after the cursor. Return False at the end of the stream."""
        remainder = self._buffer[self._offset :]
        self._check_length(len(remainder), 'record')
        length = min(max(len(remainder), _CHUNK_LENGTH), MAX_RECORD_BYTES + 1 - len(remainder))
        chunk = self._stream.read(length)
        if chunk:
            self._buffer = remainder + chunk
            self._offset = 0
        return bool(chunk)

    def _locate_offset(self, offset: int) -> tuple[int, int]:
        """Return the line number and the column of a buffer offset at or after the cursor."""
        newline_count = self._buffer.count('\n', self._offset, offset)
        if not newline_count:
            return self.line_number, self.column + offset - self._offset
        return self.line_number + newline_count, offset - self._buffer.rfind('\n', 0, offset) - 1

    def advance_cursor(self, length: int) -> None:
        """Move the cursor past ``length`` buffered characters."""
        line_number, column = self._locate_offset(self._offset + length)
        self.line_number = line_number
        self.column = column
        self._offset += length
        if not self.is_array_file:
            self._check_length(self.column, 'line')

    def skip_characters(self, pattern: re.Pattern[str]) -> str:
        """Skip a repeated character class. Return the next character, or '' at the end."""
        while match := pattern.match(self._buffer, self._offset):
            self.advance_cursor(len(match[0]))
            if self._offset < len(self._buffer) or not self._extend_buffer():
                break
        return self._buffer[self._offset : self._offset + 1]

    def skip_record(self) -> int:
        """Skip the rest of a malformed record. Return the number of its last non-blank line."""
        indentation = self.column
        last_line_number = self.line_number
        is_container = self._buffer.startswith(('{', '['), self._offset)
        while self.skip_characters(_LINE_CONTENT_PATTERN) and is_container:
            self.advance_cursor(1)
            character = self.skip_characters(_INDENTATION_PATTERN)
            if character in ('', '\n'):
                continue
            if self.column <= indentation and character not in '}]"':
                break
            last_line_number = self.line_number
        return last_line_number

    def read_value(self) -> Any:
        """Parse the value at the cursor. If it is malformed, return the error and do not move."""
        while True:
            try:
                with translate_json_errors():
                    value, stop = _DECODER.raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                # No token contains a line end, so more text cannot correct an error before one.
                if self._buffer.find('\n', error.pos) >= 0 or not self._extend_buffer():
                    return self._describe_syntax_error(error)
            except InputError as error:
                return error
            else:
                if _UNDECODABLE_PATTERN.search(self._buffer, self._offset, stop):
                    return DecodeError(NOT_UTF8_MESSAGE)
                self.advance_cursor(stop - self._offset)
                return value

    def _describe_syntax_error(self, error: json.JSONDecodeError) -> DecodeError:
        if _UNDECODABLE_PATTERN.search(self._buffer, self._offset, error.pos + 1):
            return DecodeError(NOT_UTF8_MESSAGE)
        line_number, column = self._locate_offset(error.pos)
        return DecodeError(
            f'not valid JSON: {error.msg.removesuffix(" at")} at line {line_number}, '
            f'column {column + 1}'
        )


def _read_record(scanner: _Scanner, location: str) -> JsonRecord:
    value = scanner.read_value()
    if isinstance(value, InputError):
        if scanner.is_array_file:  # The start of the next element is unknown.
            raise type(value)(f'{location}: {value}')
        first_line_number = scanner.line_number
        if (last_line_number := scanner.skip_record()) > first_line_number:
            return type(value)(f'{value} (skipped lines {first_line_number} to {last_line_number})')
        return value
    try:
        check_json_root(value, dict)
    except InputError as error:
        return error
    return value


def _iter_array_records(scanner: _Scanner, path: Path) -> Iterator[tuple[str, JsonRecord]]:
    scanner.advance_cursor(1)
    index = 0
    while (character := scanner.skip_characters(_SEPARATOR_PATTERN)) != ']':
        if not character:
            raise DecodeError(f'{path}: the JSON array has no closing ]; the file is truncated')
        location = f'{path.name}:{scanner.line_number}: [{index}]'
        yield location, _read_record(scanner, location)
        index += 1
    scanner.advance_cursor(1)


def iter_json_records(path: Path) -> Iterator[tuple[str, JsonRecord]]:
    """Iterate over the JSON objects in a file of any size.

    Args:
        path: A UTF-8 file with a sequence of objects, each on one or several lines, or with an
            array of objects. Lines end in LF, CRLF or CR.

    Yields:
        ``(location, record)``. The location is ``FILE_NAME:LINE_NUMBER``, counted from 1, followed
        by the zero-based index for an element of an array.

    Raises:
        DecodeError: The file does not start with UTF-8, or its array is malformed.
        LimitExceededError: A record, or a line outside an array, exceeds ``MAX_RECORD_BYTES``.
    """
    with path.open(encoding='utf-8', errors='surrogateescape') as stream:
        scanner = _Scanner(stream, path)
        first_character = scanner.skip_characters(_SEPARATOR_PATTERN)
        if _UNDECODABLE_PATTERN.match(first_character):
            raise DecodeError(f'{path}: {NOT_UTF8_MESSAGE}')
        scanner.is_array_file = first_character == '['
        while character := scanner.skip_characters(_SEPARATOR_PATTERN):
            if scanner.is_array_file and character == '[':
                yield from _iter_array_records(scanner, path)
            else:
                location = f'{path.name}:{scanner.line_number}'
                yield location, _read_record(scanner, location)
