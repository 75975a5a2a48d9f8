"""The LMDB store format of all tasks. ``docs/data.md`` describes its keys."""

import array
import json
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Self

import lmdb
import msgpack
import numpy as np

from docmm.errors import (
    DecodeError,
    LabelError,
    NotFoundError,
    OutputExistsError,
    UnsupportedFormatError,
)
from docmm.io.lmdb import get_shared_handle
from docmm.structures.labels import Sample

FORMAT_VERSION = 1
_HEADER_KEY = b'docmm'
_SIZES_KEY = b'sizes'
_MAX_PENDING_BYTES = 32 << 20


def _make_key(prefix: str, index: int) -> bytes:
    return f'{prefix}-{index:09d}'.encode()


def _compute_checksum(image: bytes, record: bytes) -> bytes:
    return zlib.crc32(record, zlib.crc32(image)).to_bytes(4, 'little')


class Store:
    """A read-only sequence of samples.

    It keeps no LMDB handle, so it can be pickled, forked and opened several times.

    Args:
        path: The directory of the store.
        task: If given, a store of any other task is rejected.

    Attributes:
        path: The absolute path of the directory.
        task: The task of the labels.

    Raises:
        NotFoundError: ``path`` contains no ``data.mdb``.
        DecodeError: The store is truncated, corrupt or incomplete.
        UnsupportedFormatError: Its format is newer than ``FORMAT_VERSION``.
        LabelError: It belongs to another task.
    """

    def __init__(self, path: str | Path, task: str | None = None) -> None:
        self.path = Path(path).absolute()
        header = self._read_header(path)
        try:
            fields = json.loads(header)
            version = fields['version']
            if version <= FORMAT_VERSION:
                self.task: str = fields['task']
                self._record_count: int = fields['count']
        except (ValueError, KeyError, TypeError):
            raise DecodeError(f'{path}: the store header is corrupt') from None
        if version > FORMAT_VERSION:
            raise UnsupportedFormatError(
                f'{path}: store format {version} needs a newer docmm; this release reads formats '
                f'up to {FORMAT_VERSION}'
            )
        if task not in (None, self.task):
            raise LabelError(f'{path}: expected a store of task {task!r}, got {self.task!r}')

    def _read_header(self, display_path: str | Path) -> bytes:
        data_path = self.path / 'data.mdb'
        if not data_path.is_file():
            raise NotFoundError(
                f'{display_path}: store not found; create one with `docmm data convert` or '
                '`docmm data synth`'
            )
        try:
            handle = get_shared_handle(self.path)
            # Reading a mapped page beyond the end of the file would raise SIGBUS.
            expected_bytes = (handle.info()['last_pgno'] + 1) * handle.stat()['psize']
            actual_bytes = data_path.stat().st_size
            if actual_bytes < expected_bytes:
                raise DecodeError(
                    f'{display_path}: data.mdb is truncated: expected at least '
                    f'{expected_bytes:,} bytes, got {actual_bytes:,}'
                )
            (header,) = self._read_values(_HEADER_KEY)
        except lmdb.Error as error:
            raise DecodeError(f'{display_path}: the store cannot be read ({error})') from None
        if header is None:
            raise DecodeError(
                f'{display_path}: the LMDB has no docmm header; it is incomplete or not a store'
            )
        return header

    def _read_values(self, *keys: bytes) -> list[bytes | None]:
        with get_shared_handle(self.path).begin() as transaction:
            return [transaction.get(key) for key in keys]

    def __len__(self) -> int:
        return self._record_count

    def __getitem__(self, index: int) -> Sample:
        """Read a record.

        Args:
            index: The record index. Negative indices are not supported.

        Returns:
            The sample.

        Raises:
            IndexError: ``index`` is out of range.
            DecodeError: The record is missing or corrupt.
        """
        if not 0 <= index < self._record_count:
            raise IndexError(f'{self.path}: index must be in [0, {len(self)}), got {index}')
        keys = [_make_key(prefix, index) for prefix in ('image', 'record', 'sum')]
        try:
            image, record, checksum = self._read_values(*keys)
            if image is None or record is None:
                raise ValueError('missing key')
            if checksum not in (None, _compute_checksum(image, record)):
                raise ValueError('checksum mismatch')
            return Sample(image=image, **msgpack.unpackb(record))
        except (ValueError, TypeError, lmdb.Error) as error:
            raise DecodeError(f'{self.path}: record {index} is corrupt ({error})') from None

    def __iter__(self) -> Iterator[Sample]:
        return map(self.__getitem__, range(self._record_count))

    def get_image_sizes(self) -> np.ndarray:
        """Get the size of every image without reading any record.

        Returns:
            uint32 ``(width, height)`` in pixels, shape ``(len(self), 2)``.
        """
        (sizes,) = self._read_values(_SIZES_KEY)
        return np.frombuffer(sizes or b'', '<u4').reshape(-1, 2)


class StoreWriter:
    """A context manager that writes a store atomically.

    The store is built in a hidden sibling directory and moved to ``path`` on a successful exit. An
    interrupted write leaves no store at ``path``, or leaves the existing one unchanged.

    Args:
        path: The directory of the store.
        task: The task of the labels.
        overwrite: Whether to replace an existing store.

    Raises:
        OutputExistsError: On entry, if ``path`` contains other data, or contains a store and
            ``overwrite`` is false.
    """

    def __init__(self, path: str | Path, task: str, overwrite: bool = False) -> None:
        self.path = Path(path).resolve()
        self.task = task
        self._overwrite = overwrite
        self._is_finalized = False
        self._pending_items: list[tuple[bytes, bytes]] = []
        self._pending_bytes = 0
        self._image_sizes = array.array('I')  # Interleaved widths and heights.

    def __len__(self) -> int:
        return len(self._image_sizes) // 2

    def __enter__(self) -> Self:
        self._check_destination()
        temporary_name = f'.{self.path.name}.{secrets.token_hex(4)}.partial'
        self._temporary_directory = self.path.with_name(temporary_name)
        self._temporary_directory.mkdir(parents=True)
        with self._translate_write_errors():
            self._handle = lmdb.open(
                str(self._temporary_directory), map_size=1 << 20, lock=False, sync=False
            )
        return self

    def _check_destination(self) -> None:
        if not self.path.exists():
            return
        is_directory = self.path.is_dir()
        names = {child.name for child in self.path.iterdir()} if is_directory else set()
        if not is_directory or names - {'data.mdb', 'lock.mdb'}:
            raise OutputExistsError(f'{self.path}: exists and is not a store', option='out')
        if names and not self._overwrite:
            raise OutputExistsError(
                f'{self.path}: a store exists and overwrite is not set', option='overwrite'
            )

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except lmdb.Error as error:
            cause = str(error).rpartition(': ')[2]
            raise OSError(f'{self.path}: write failed; the disk may be full ({cause})') from None

    def add(self, sample: Sample) -> None:
        """Append a sample without validating it.

        Args:
            sample: A sample whose label msgpack can serialize.

        Raises:
            OSError: The write failed.
        """
        record = msgpack.packb(
            {key: value for key, value in vars(sample).items() if key != 'image'}
        )
        index = len(self)
        self._pending_items += [
            (_make_key('image', index), sample.image),
            (_make_key('record', index), record),
            (_make_key('sum', index), _compute_checksum(sample.image, record)),
        ]
        self._pending_bytes += len(sample.image) + len(record)
        self._image_sizes.extend((sample.width, sample.height))
        if self._pending_bytes > _MAX_PENDING_BYTES:
            with self._translate_write_errors():
                self._flush_pending_items()

    def _flush_pending_items(self) -> None:
        """Commit the pending items in one transaction, doubling the map size until they fit."""
        while self._pending_items:
            try:
                with self._handle.begin(write=True) as transaction:
                    transaction.cursor().putmulti(self._pending_items)
                self._pending_items = []
                self._pending_bytes = 0
            except lmdb.MapFullError:
                self._handle.set_mapsize(2 * self._handle.info()['map_size'])

    def finalize(self) -> None:
        """Write the remaining data and the header, so that exiting needs no more disk space.

        Raises:
            OSError: The write failed.
        """
        if self._is_finalized:
            return
        header = {'version': FORMAT_VERSION, 'task': self.task, 'count': len(self)}
        self._pending_items.append((_SIZES_KEY, np.array(self._image_sizes, '<u4').tobytes()))
        self._pending_items.append((_HEADER_KEY, json.dumps(header).encode()))
        with self._translate_write_errors():
            self._flush_pending_items()
            self._handle.sync(True)
        self._handle.close()
        self.path.mkdir(exist_ok=True)
        self._is_finalized = True

    def __exit__(
        self,
        exception_type: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if exception_type is None:
                self.finalize()
                (self._temporary_directory / 'data.mdb').replace(self.path / 'data.mdb')
        finally:
            self._handle.close()
            shutil.rmtree(self._temporary_directory)
