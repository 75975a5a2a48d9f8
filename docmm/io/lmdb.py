"""One read-only LMDB handle per path and process, since lmdb refuses to open a path twice."""

import os
from pathlib import Path

import lmdb

# Resolved path -> ((ID of the opening process, inode of data.mdb), handle)
_handles: dict[Path, tuple[tuple[int, int], lmdb.Environment]] = {}


def get_shared_handle(path: str | Path) -> lmdb.Environment:
    """Get this process's handle to a database. It is reopened after a fork or a replacement.

    Args:
        path: The directory that contains ``data.mdb``.

    Returns:
        The cached read-only environment. The caller must not close it.
    """
    directory = Path(path).resolve()
    identity = (os.getpid(), (directory / 'data.mdb').stat().st_ino)
    if directory in _handles:
        cached_identity, handle = _handles[directory]
        if cached_identity == identity:
            return handle
        del _handles[directory]
        handle.close()
    handle = lmdb.open(str(directory), readonly=True, lock=False, readahead=False)
    _handles[directory] = (identity, handle)
    return handle
