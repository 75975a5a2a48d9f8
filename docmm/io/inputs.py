"""Discovery of input files."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from docmm.errors import NotFoundError

from .pages import SUFFIXES

VISUALIZATION_PATTERN = r'page\d+\.vis\.png'


@dataclass(frozen=True)
class InputFile:
    """An input of an inferencer.

    Attributes:
        path: The file, or None for an in-memory input.
        name: The path relative to the searched directory, or a name for an in-memory input.
    """

    path: Path | None
    name: str

    def get_relative_path(self, output_path: Path) -> str | None:
        """Get the path that an output records, to distinguish inputs with the same name.

        Args:
            output_path: An output file, or its base path.

        Returns:
            The POSIX path relative to the output's directory (absolute if it is on another drive),
            or None for an in-memory input.
        """
        if self.path is None:
            return None
        path = self.path.resolve()
        output_directory = output_path.parent.resolve()
        if path.drive == output_directory.drive:
            path = Path(os.path.relpath(path, output_directory))
        return path.as_posix()

    def get_source_hash(self, output_path: Path) -> str:
        """Get the tag that an output image records, which does not disclose the input's path.

        Args:
            output_path: An output file, or its base path.

        Returns:
            ``docmm HASH``, with a hash of :meth:`get_relative_path`.
        """
        path = os.fsencode(self.get_relative_path(output_path) or '')
        return f'docmm {hashlib.sha256(path).hexdigest()[:24]}'


@dataclass(frozen=True)
class SkippedPath:
    """An entry of a searched directory that is not an input.

    Attributes:
        path: The file or subdirectory.
        reason: Why it is not read, for display to a user.
    """

    path: Path
    reason: str


def is_visualization(name: str) -> bool:
    """Return whether the file ``name`` is that of one of docmm's visualizations."""
    return bool(re.search(rf'\.{VISUALIZATION_PATTERN}$', name, re.IGNORECASE))


def _iter_directory(directory: Path, suffixes: Sequence[str]) -> Iterator[Path | SkippedPath]:
    """Yield the input files under ``directory`` and the skipped entries, in sorted order."""
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        yield SkippedPath(directory, str(error.strerror).lower())
        return
    for path in paths:
        has_input_suffix = path.suffix.lower() in suffixes
        if path.name.startswith('.'):
            # macOS stores the metadata of `a.png` in `._a.png`.
            if has_input_suffix and not path.name.startswith('._'):
                yield SkippedPath(path, 'a hidden file')
        elif os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` may raise before Python 3.14.)
            if path.is_symlink():
                yield SkippedPath(path, 'a symbolic link to a directory')
            else:
                yield from _iter_directory(path, suffixes)
        elif not has_input_suffix:
            yield SkippedPath(path, 'not a supported file type')
        elif os.path.exists(path) and not path.is_file():  # noqa: PTH110
            yield SkippedPath(path, 'not a regular file')  # Opening a FIFO would block.
        elif not is_visualization(path.name):
            yield path


def search_inputs(
    paths: Iterable[Path], suffixes: Sequence[str] = SUFFIXES
) -> tuple[list[InputFile], list[SkippedPath]]:
    """Expand files and directories into input files, and list what is skipped.

    Args:
        paths: Files, which are always included, and directories, which are searched recursively.
            The search ignores hidden directories and docmm's visualizations.
        suffixes: The lowercase suffixes to search for.

    Returns:
        The input files and the skipped entries, both without duplicates.

    Raises:
        NotFoundError: There is no input file.
    """
    inputs: dict[Path, InputFile] = {}
    skipped: dict[Path, SkippedPath] = {}
    for path in paths:
        is_directory = path.is_dir()
        for entry in _iter_directory(path, suffixes) if is_directory else [path]:
            if isinstance(entry, SkippedPath):
                skipped.setdefault(entry.path.parent.resolve() / entry.path.name, entry)
            else:
                name = entry.relative_to(path).as_posix() if is_directory else entry.name
                inputs.setdefault(entry.parent.resolve() / entry.name, InputFile(entry, name))
    if not inputs:
        message = f'found no {", ".join(suffixes)} file'
        if skipped:
            first = next(iter(skipped.values()))
            message += f'; skipped {len(skipped)}, such as {first.path.name!r} ({first.reason})'
        raise NotFoundError(message)
    return list(inputs.values()), [entry for key, entry in skipped.items() if key not in inputs]


def find_inputs(paths: Iterable[Path], suffixes: Sequence[str] = SUFFIXES) -> list[InputFile]:
    """Return the input files of :func:`search_inputs`, which takes the same arguments."""
    return search_inputs(paths, suffixes)[0]
