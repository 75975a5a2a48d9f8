"""Validation of entries, and their conversion to a training and an optional validation store."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import msgpack

from docmm.errors import DecodeError, InputError, LabelError, OptionError
from docmm.io.files import add_error_context, is_nested_path
from docmm.io.pages import read_image
from docmm.structures.labels import Sample

from .store import Store, StoreWriter
from .validation import validate_label

# The exceptions that a converter raises on a record of unexpected structure.
_MALFORMED_RECORD_ERRORS = (
    ValueError,
    IndexError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
)


@dataclass
class Entry:
    """A lazily loaded record, so that an error in one record does not affect the others.

    Attributes:
        location: Identifies the record in messages, as in ``labels.jsonl:7``.
        load: Loads the record.
        group: Records of one group, such as the tables of one document, go to the same split.
            Defaults to the sample name.
    """

    location: str
    load: Callable[[], Sample]
    group: str | None = None

    @classmethod
    def from_error(cls, location: str, cause: object) -> Self:
        """Create a placeholder for records that cannot be listed, so that they are reported.

        Args:
            location: Identifies the source in messages.
            cause: The exception or message to report.

        Returns:
            An entry that fails to load.
        """

        def raise_error() -> Sample:
            raise cause if isinstance(cause, InputError) else DecodeError(str(cause))

        return cls(location, raise_error)

    def load_validated(self, task: str) -> tuple[Sample | None, list[str]]:
        """Load and validate the record.

        Args:
            task: The task whose label schema applies.

        Returns:
            ``(sample, [])`` if the record is valid, otherwise ``(None, messages)``. Each message is
            one line that starts with ``location``.
        """
        try:
            sample = self.load()
            errors = validate_label(sample, task)
            msgpack.packb([sample.name, sample.label])  # Fails on an unpaired surrogate.
        except KeyError as error:
            errors = [f'{error.args[0]}: missing']
        except OSError as error:
            errors = [f'{error.filename}: {error.strerror}']
        except _MALFORMED_RECORD_ERRORS as error:
            errors = str(error).splitlines() or [repr(error)]
        if errors:
            return None, [f'{self.location}: {message}' for message in errors]
        return sample, []


def _load_stored_sample(store: Store, index: int) -> Sample:
    sample = store[index]
    with add_error_context('image'):
        height, width = read_image(sample.image).shape[:2]
    if (width, height) != (sample.width, sample.height):
        raise LabelError(
            f'image: expected the recorded size {sample.width}x{sample.height}, '
            f'got {width}x{height}'
        )
    return sample


def iter_store_entries(store: Store) -> Iterator[Entry]:
    """Iterate over the records of a store, to validate them.

    Args:
        store: The store.

    Yields:
        One entry for each record. Loading it also decodes the image and checks its size.
    """
    for index in range(len(store)):
        try:
            location = f'record {index} ({store[index].name})'
        except InputError:
            location = f'record {index}'  # Loading the entry reports the error.
        yield Entry(location, partial(_load_stored_sample, store, index))


@dataclass
class WriteStatistics:
    """The record counts of :func:`write_stores`.

    Attributes:
        written_counts: The number of samples in each store, by path.
        rejected_count: The number of invalid entries.
    """

    written_counts: dict[Path, int] = field(default_factory=dict)
    rejected_count: int = 0


def _choose_writer(train: StoreWriter, val: StoreWriter, val_fraction: float) -> StoreWriter:
    """Choose the split of the next sample. The first sample always goes to ``train``."""
    total_count = len(train) + len(val)
    if total_count > 0 and len(val) + 0.5 <= val_fraction * (total_count + 1):
        return val
    return train


def write_stores(
    entries: Iterable[Entry],
    task: str,
    out: Path,
    report_error: Callable[[str], None],
    val_out: Path | None = None,
    val_fraction: float = 0.1,
    overwrite: bool = False,
) -> WriteStatistics:
    """Write the valid entries to one or two stores, and report the invalid ones.

    Args:
        entries: The records to write.
        task: The task of the stores.
        out: The directory of the training store.
        report_error: Called with each one-line error message.
        val_out: The directory of a validation store, which receives evenly spaced groups.
        val_fraction: The target fraction of the samples in ``val_out``.
        overwrite: Whether to replace existing stores.

    Returns:
        The numbers of written and rejected records.

    Raises:
        OptionError: The two directories overlap, or the validation store would be empty.
        OutputExistsError: A destination exists and cannot be replaced.
        LabelError: No entry is valid.
    """
    if val_out and is_nested_path(out, val_out):
        raise OptionError(
            f'out and val_out must be separate, non-nested directories, got {out} and {val_out}',
            option='val_out',
        )
    statistics = WriteStatistics()
    paths = [out, val_out] if val_out else [out]
    with ExitStack() as stack:
        writers = [stack.enter_context(StoreWriter(path, task, overwrite)) for path in paths]
        writers_by_group: dict[str, StoreWriter] = {}
        for entry in entries:
            sample, errors = entry.load_validated(task)
            for message in errors:
                report_error(message)
            if sample is None:
                statistics.rejected_count += 1
                continue
            writer = writers[0]
            if val_out:
                writer = _choose_writer(writers[0], writers[1], val_fraction)
                writer = writers_by_group.setdefault(entry.group or sample.name, writer)
            writer.add(sample)
        statistics.written_counts = dict(zip(paths, map(len, writers), strict=True))
        if not len(writers[0]):
            raise LabelError('found no valid record, so nothing was written')
        if not len(writers[-1]):
            raise OptionError(
                f'val_fraction={val_fraction} selects none of the {len(writers[0]):,} records for '
                'the validation store',
                option='val_fraction',
            )
        # Finalize both stores before either is moved to its destination. A new split could have
        # records in common with the old version of the other split.
        for writer in writers:
            writer.finalize()
    return statistics
