"""Atomic writes, path utilities and error context."""

import io
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from docmm.errors import DecodeError, InputError, NotFoundError


@contextmanager
def create_atomically(path: Path) -> Iterator[Path]:
    """Create a file or directory atomically.

    Args:
        path: The destination. Its parent directories are created.

    Yields:
        A hidden temporary path in the same directory, for the caller to create. It is renamed to
        ``path`` on success, and deleted on failure.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f'.{secrets.token_hex(6)}.partial')
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file atomically.

    Args:
        path: The destination. Its parent directories are created.
        content: The content of the file.
    """
    with create_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def add_error_context(context: object) -> Iterator[None]:
    """Prefix the message of an ``InputError``, keeping its class and ``option``.

    Args:
        context: The prefix, such as a path or a field name.
    """
    try:
        yield
    except InputError as error:
        raise type(error)(f'{context}: {error}', error.option) from None


def to_input_error(error: OSError) -> InputError:
    """Translate a failure to open or read an input file.

    Args:
        error: The error from the operating system.

    Returns:
        A ``NotFoundError`` or a ``DecodeError``, whose message omits the path.
    """
    is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
    error_class = NotFoundError if is_missing else DecodeError
    return error_class(str(error.strerror).lower())


def is_nested_path(first: Path, second: Path) -> bool:
    """Test whether two directory trees overlap.

    Args:
        first: A directory path.
        second: Another directory path.

    Returns:
        Whether the resolved paths are equal, or either is an ancestor of the other.
    """
    first = first.resolve()
    second = second.resolve()
    return first.is_relative_to(second) or second.is_relative_to(first)


def sanitize_file_name(name: str) -> str:
    """Make a string safe for use in a file name.

    Args:
        name: Any string, such as a sample name.

    Returns:
        At most its last 60 characters, as word characters and hyphens only.
    """
    return re.sub(r'[^\w-]+', '_', name)[-60:]


def encode_png(pixels: np.ndarray) -> bytes:
    """Encode an image as PNG, at a fast compression level.

    Args:
        pixels: A uint8 image of shape ``(height, width)``, or ``(height, width, 3)`` in RGB.

    Returns:
        The content of the PNG file.
    """
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, 'PNG', compress_level=2)
    return stream.getvalue()
