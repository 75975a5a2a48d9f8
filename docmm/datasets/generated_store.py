"""Random access to the samples of a generator, with the interface of a store."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from docmm.errors import LabelError, OptionError
from docmm.structures.labels import Sample

from .build import Entry
from .synthetic import KINDS, generate_entries
from .synthetic.options import IndexedEntries, SynthesisOptions

_MAX_ATTEMPTS = 100
_PATH_OPTIONS = ('tables', 'formulas', 'ink', 'like', 'words')


def _parse_options(values: Mapping[str, Any], input_directory: Path) -> SynthesisOptions:
    if not isinstance(values, Mapping):
        raise OptionError(f'generators: expected a dict with kind and count, got {values!r}')
    options = {'seed': 0, **values}
    options.pop('_scope_', None)  # mmengine adds it to the dicts of an inherited config.
    names = [field.name for field in fields(SynthesisOptions)]
    if unknown_names := options.keys() - names:
        raise OptionError(
            f'generators: unknown option {min(unknown_names)}; expected one of {", ".join(names)}'
        )
    if options.get('kind') not in tuple(KINDS):
        raise OptionError(
            f'generators: kind must be one of {", ".join(KINDS)}; got {options.get("kind")!r}'
        )
    for name, minimum in (('count', 1), ('seed', 0)):
        value = options.get(name)
        if not isinstance(value, int) or value < minimum:
            raise OptionError(
                f'generators: {name} must be an integer of at least {minimum}, got {value!r}'
            )
    for name in _PATH_OPTIONS:
        if options.get(name):
            options[name] = Path(input_directory, Path(options[name]).expanduser()).absolute()
    return SynthesisOptions(**options)


class GeneratedStore:
    """A read-only sequence of samples, each generated when it is read. It can be pickled.

    Args:
        options: The fields of ``SynthesisOptions``.
        input_directory: The directory to which the paths in ``options`` are relative.
        task: If given, a generator of any other task is rejected.

    Raises:
        OptionError: An option is invalid.
        LabelError: The generator belongs to another task, or produces no valid sample.
    """

    def __init__(
        self, options: Mapping[str, Any], input_directory: Path, task: str | None = None
    ) -> None:
        self.options = _parse_options(options, input_directory)
        self.task = KINDS[self.options.kind][0]
        if task not in (None, self.task):
            raise LabelError(
                f'generators: expected a kind of task {task!r}, got {self.options.kind}, of task '
                f'{self.task!r}'
            )
        self[0]  # Invalid inputs fail here, and not in a data loader worker.

    def __getstate__(self) -> dict[str, Any]:
        # Indexed entries may hold closures, and are cheap to create again.
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(value, IndexedEntries)
        }

    def __len__(self) -> int:
        return self.options.count

    @cached_property
    def _entries(self) -> IndexedEntries | list[Entry]:
        _, entries = generate_entries(self.options)
        # Handwriting draws its formulas from one random sequence, but renders each on load.
        return entries if isinstance(entries, IndexedEntries) else list(entries)

    def _get_entry(self, index: int) -> Entry:
        if self.options.kind != 'formulas':
            return self._entries[index]
        # This generator renders while it iterates, so each sample is a run of its own.
        seed = np.random.default_rng([self.options.seed, index]).integers(1 << 63)
        _, entries = generate_entries(replace(self.options, count=1, seed=int(seed)))
        entry = next(entries)
        name = f'formulas-{self.options.seed}-{index} ({entry.location})'
        return Entry(name, lambda: replace(entry.load(), name=name))

    def __getitem__(self, index: int) -> Sample:
        """Generate a sample. An invalid one, which a store would omit, is replaced with the next.

        Args:
            index: The sample index. Negative indices are not supported.

        Returns:
            The sample.

        Raises:
            IndexError: ``index`` is out of range.
            LabelError: 100 consecutive samples, or all samples, are invalid.
        """
        if not 0 <= index < len(self):
            raise IndexError(f'{self.options.kind}: index must be in [0, {len(self)}), got {index}')
        attempt_count = min(_MAX_ATTEMPTS, len(self))
        for offset in range(attempt_count):
            sample, errors = self._get_entry((index + offset) % len(self)).load_validated(self.task)
            if sample:
                return sample
        raise LabelError(
            f'generator {self.options.kind}: {attempt_count} consecutive samples are invalid, such '
            f'as {errors[0]}'
        )

    def get_image_sizes(self) -> np.ndarray:
        """Get placeholders for the image sizes, which are unknown before generation.

        Returns:
            uint32 ones, shape ``(len(self), 2)``.
        """
        return np.ones((len(self), 2), np.uint32)
