"""Manifests, which record the content hashes of the files of one result."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

STATE_DIRECTORY_NAME = '.docmm'
"""The hidden subdirectory of an output directory that holds manifests, locks and staged files."""

_MANIFEST_SUFFIX = '.manifest'


def hash_file(path: Path) -> str | None:
    """Hash the content of a file.

    Args:
        path: Any path.

    Returns:
        The SHA-256 digest in hexadecimal, or None if ``path`` is not a readable regular file.
    """
    try:
        if path.is_symlink() or not path.is_file():
            return None
        with path.open('rb') as stream:
            return hashlib.file_digest(stream, 'sha256').hexdigest()
    except OSError:
        return None


@dataclass
class Manifest:
    """The files that one task wrote for one input.

    Attributes:
        task: The task's name, with any option that selects a separate result.
        source: The input's path, relative to the directory of the files.
        base_name: The name to which the files append their suffixes.
        hashes: The valid content hashes of each file, by suffix. While a file is being replaced,
            both its old and its new hash are valid.
        is_complete: False while the files are being replaced, and if that was interrupted.
    """

    task: str
    source: str | None
    base_name: str
    hashes: dict[str, list[str]]
    is_complete: bool

    def serialize(self) -> bytes:
        """Return the content of the manifest file."""
        return json.dumps(asdict(self)).encode()


def get_manifest_path(state_directory: Path, *key: str | None) -> Path:
    """Get the path of a result's manifest.

    Args:
        state_directory: The directory of the manifests.
        *key: The strings that identify the result.

    Returns:
        A path whose length does not depend on ``key``.
    """
    digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()
    return state_directory / f'{digest[:32]}{_MANIFEST_SUFFIX}'


def read_manifest(path: Path) -> Manifest | None:
    """Read a manifest, ignoring unknown fields.

    Args:
        path: The manifest file.

    Returns:
        The manifest, or None if the file is missing or invalid.
    """
    try:
        fields = json.loads(path.read_bytes())
        hashes = {suffix: list(values) for suffix, values in fields['hashes'].items()}
        names = [fields['base_name'] + suffix for suffix in hashes]
        if any(Path(name).name != name for name in names):
            return None
        return Manifest(
            fields['task'], fields['source'], fields['base_name'], hashes, fields['is_complete']
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def iter_manifests(state_directory: Path) -> Iterator[Manifest]:
    """Yield the valid manifests in ``state_directory``, which need not exist."""
    yield from filter(None, map(read_manifest, state_directory.glob(f'*{_MANIFEST_SUFFIX}')))
