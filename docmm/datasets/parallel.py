"""Loading and validation of entries in several processes, with the results in their order."""

import io
import itertools
import os
import pickle
import signal
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, override

import cloudpickle
import cv2

from docmm.runtime.threads import get_cpu_count
from docmm.structures.labels import Sample

from .build import Entry

# Workers start after this much loading, and only if the remaining work repays their start-up.
_MIN_MEASURED_SECONDS = 0.3
_MIN_REMAINING_SECONDS = 2.0
_CHUNK_SECONDS = 0.1
_MAX_CHUNK_SIZE = 32
_CHUNKS_PER_PROCESS = 3
_MAX_SUBMITTED_BYTES = 256 << 20
_THREAD_COUNT_VARIABLES = ('OMP_NUM_THREADS', 'OPENBLAS_NUM_THREADS', 'MKL_NUM_THREADS')

type _Result = tuple[Sample | None, list[str]]

_worker_shared_objects: list[Any] = []


@dataclass
class _LoadedEntry(Entry):
    """An entry that has been loaded and validated."""

    result: Any = None

    @override
    def load_validated(self, task: str) -> _Result:
        return self.result


class _LoadedChunk(NamedTuple):
    """The results of consecutive entries, up to the first that raises an unexpected exception."""

    results: list[_Result]
    seconds: float
    error: Exception | None


class _PendingChunk(NamedTuple):
    entries: list[Entry]
    future: Future[_LoadedChunk]
    submitted_bytes: int = 0


def _attach_result(entry: Entry, result: _Result) -> Entry:
    return _LoadedEntry(entry.location, entry.load, entry.group, result)


def _load_chunk(entries: Sequence[Entry], task: str) -> _LoadedChunk:
    start_time = time.perf_counter()
    results = []
    first_error = None
    try:
        for entry in entries:
            results.append(entry.load_validated(task))
    except Exception as error:
        first_error = error
    return _LoadedChunk(results, time.perf_counter() - start_time, first_error)


def _find_shared_objects(entries: Iterable[Entry]) -> list[Any]:
    """Find the functions and arguments that several entries bind, such as a word list."""
    bound_objects = [
        {id(item): item for item in (load.func, *load.args, *load.keywords.values())}
        for entry in entries
        if isinstance(load := entry.load, partial)
    ]
    counts = Counter(itertools.chain.from_iterable(bound_objects))
    shared_objects = {
        key: item for items in bound_objects for key, item in items.items() if counts[key] > 1
    }
    return list(shared_objects.values())


class _ChunkPickler(cloudpickle.Pickler):
    """Replaces each shared object with its index, so that a worker receives it only once."""

    def __init__(self, file: io.BytesIO, shared_objects: Sequence[Any]) -> None:
        super().__init__(file)
        self._indices_by_id = {id(item): index for index, item in enumerate(shared_objects)}

    def persistent_id(self, item: Any) -> int | None:
        return self._indices_by_id.get(id(item))


class _ChunkUnpickler(pickle.Unpickler):
    @override
    def persistent_load(self, index: int) -> Any:
        return _worker_shared_objects[index]


def _load_pickled_chunk(content: bytes, task: str) -> _LoadedChunk:
    chunk = _load_chunk(_ChunkUnpickler(io.BytesIO(content)).load(), task)
    # The main process loads a failed entry again, which gives the exception its traceback.
    return chunk._replace(error=None)


def _exit_with_parent(parent_id: int) -> None:
    while os.getppid() == parent_id:
        time.sleep(0.5)
    os._exit(1)


def _initialize_worker(state_path: Path, task: str, parent_id: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process handles an interrupt.
    threading.Thread(target=_exit_with_parent, args=(parent_id,), daemon=True).start()
    cv2.setNumThreads(0)
    shared_objects, warmup_entry = pickle.loads(state_path.read_bytes())
    _worker_shared_objects[:] = shared_objects
    _load_chunk([warmup_entry], task)  # No result then waits for imports or a font search.


class _ParallelLoader:
    """Distributes chunks of entries to workers, and loads others while it waits for them.

    This process loads any chunk that cannot be pickled or whose worker dies.
    """

    def __init__(self, task: str, process_count: int, seconds_per_entry: float) -> None:
        self._task = task
        self._worker_count = process_count - 1
        self._seconds_per_entry = seconds_per_entry
        self._pending_chunks: deque[_PendingChunk] = deque()
        self._shared_objects: list[Any] = []
        self._executor: Any = None
        self._startup_future: Future | None = None
        self._directory: tempfile.TemporaryDirectory | None = None

    def start_workers(self, recent_entries: Sequence[Entry]) -> None:
        # loky starts each worker with exec, and does not import the main module again.
        from loky import ProcessPoolExecutor

        self._shared_objects = _find_shared_objects(recent_entries)
        with suppress(OSError, NotImplementedError, pickle.PicklingError, TypeError):
            # A file, since the start of each worker would block on a large argument.
            self._directory = tempfile.TemporaryDirectory(prefix='docmm-')
            state_path = Path(self._directory.name, 'state.pkl')
            state_path.write_bytes(cloudpickle.dumps((self._shared_objects, recent_entries[-1])))
            self._executor = ProcessPoolExecutor(
                self._worker_count,
                initializer=_initialize_worker,
                initargs=(state_path, self._task, os.getpid()),
                env=dict.fromkeys(_THREAD_COUNT_VARIABLES, '1'),
            )
            self._startup_future = self._executor.submit(os.getpid)

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=True)
        if self._directory:
            self._directory.cleanup()

    def _can_submit(self) -> bool:
        if not (self._startup_future and self._startup_future.done()):
            return False
        running_count = sum(not chunk.future.done() for chunk in self._pending_chunks)
        return running_count < _CHUNKS_PER_PROCESS * self._worker_count

    def _is_full(self) -> bool:
        max_chunk_count = 2 * _CHUNKS_PER_PROCESS * (self._worker_count + 1)
        submitted_bytes = sum(chunk.submitted_bytes for chunk in self._pending_chunks)
        return len(self._pending_chunks) >= max_chunk_count or (
            submitted_bytes >= _MAX_SUBMITTED_BYTES
        )

    def _dispatch_chunk(self, entries: list[Entry]) -> _PendingChunk:
        if self._can_submit():
            with suppress(BrokenExecutor, pickle.PicklingError, TypeError, RecursionError):
                stream = io.BytesIO()
                _ChunkPickler(stream, self._shared_objects).dump(entries)
                future = self._executor.submit(_load_pickled_chunk, stream.getvalue(), self._task)
                return _PendingChunk(entries, future, stream.tell())
        future = Future()
        future.set_result(_load_chunk(entries, self._task))
        return _PendingChunk(entries, future)

    def _pop_chunk(self) -> Iterator[Entry]:
        entries, future, _ = self._pending_chunks.popleft()
        chunk = _LoadedChunk([], 0, None) if future.exception() else future.result()
        if chunk.results:
            seconds_per_entry = chunk.seconds / len(chunk.results)
            self._seconds_per_entry = (self._seconds_per_entry + seconds_per_entry) / 2
        yield from map(_attach_result, entries, chunk.results)
        if chunk.error:
            raise chunk.error
        yield from entries[len(chunk.results) :]

    def iter_loaded_entries(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        listing_error = None
        is_exhausted = False
        while not is_exhausted:
            size = min(1 + int(_CHUNK_SECONDS / (self._seconds_per_entry + 1e-9)), _MAX_CHUNK_SIZE)
            chunk_entries = []
            try:
                for entry in itertools.islice(entries, size):
                    chunk_entries.append(entry)
            except Exception as error:  # Raised after the results of the preceding entries.
                listing_error = error
            is_exhausted = len(chunk_entries) < size
            self._pending_chunks.append(self._dispatch_chunk(chunk_entries))
            while self._pending_chunks and (
                is_exhausted or self._pending_chunks[0].future.done() or self._is_full()
            ):
                yield from self._pop_chunk()
        if listing_error:
            raise listing_error


def load_entries(
    entries: Iterable[Entry], task: str, entry_count: int | None = None
) -> Generator[Entry]:
    """Load and validate entries ahead of their consumer, on all available CPUs.

    A short job starts no process. The lookahead is a few tenths of a second of work for each CPU.
    Close the generator to stop the workers early.

    Args:
        entries: Entries that can be loaded in any order, and whose bound arguments do not change.
        task: The task whose label schema applies.
        entry_count: The number of entries, if it is known.

    Yields:
        The entries in their order. ``load_validated`` gives the same results as on the originals.
    """
    iterator = iter(entries)
    recent_entries: deque[Entry] = deque(maxlen=4)
    total_seconds = 0.0
    for index, entry in enumerate(iterator):
        start_time = time.perf_counter()
        result = entry.load_validated(task)
        if index:  # The first load includes imports and font searches.
            total_seconds += time.perf_counter() - start_time
        yield _attach_result(entry, result)
        recent_entries.append(entry)
        if not index or total_seconds < _MIN_MEASURED_SECONDS:
            continue
        seconds_per_entry = total_seconds / index
        remaining_count = entry_count - index - 1 if entry_count else index
        if remaining_count * seconds_per_entry >= _MIN_REMAINING_SECONDS:
            break
    else:
        return

    if get_cpu_count() == 1:
        yield from iterator
        return
    with closing(_ParallelLoader(task, get_cpu_count(), seconds_per_entry)) as loader:
        loader.start_workers(recent_entries)
        recent_entries.clear()
        yield from loader.iter_loaded_entries(iterator)
