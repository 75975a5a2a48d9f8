"""The options of the synthetic data generators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, override

import numpy as np

from docmm.datasets.build import Entry
from docmm.structures.labels import Sample


@dataclass(frozen=True)
class SynthesisOptions:
    """The options of ``docmm data synth``.

    Attributes:
        kind: The generator, a key of ``KINDS``.
        count: The number of samples.
        seed: The random seed.
        system_fonts: Whether to use the system's fonts and TeX in addition to matplotlib's fonts.
        held_out: Whether to use the fonts, words and overlays reserved for test sets.
        tables: A table store whose images are mixed with synthetic tables.
        formulas: A text file with one LaTeX formula per line.
        ink: A directory of InkML files with labeled symbols.
        like: An extraction store with labeled lines, whose layouts are reused.
        words: A word list in descending order of frequency.
    """

    kind: str
    count: int
    seed: int = 0
    system_fonts: bool = True
    held_out: bool = False
    tables: Path | None = None
    formulas: Path | None = None
    ink: Path | None = None
    like: Path | None = None
    words: Path | None = None

    def iter_entries(self, generate: Callable[..., Sample], **kwargs: Any) -> Iterator[Entry]:
        """Create ``count`` lazy entries, each with an independently seeded random generator.

        Args:
            generate: Called as ``generate(rng, name, system_fonts=..., **kwargs)`` on load.
            **kwargs: Additional arguments of ``generate``.

        Returns:
            One entry for each sample.
        """
        return IndexedEntries(self, partial(generate, system_fonts=self.system_fonts, **kwargs))


class IndexedEntries(Iterator[Entry]):
    """An iterator over independently seeded entries, which can also be created in any order.

    Args:
        options: The synthesis options.
        generate: Called as ``generate(rng, name)`` on load.
    """

    def __init__(self, options: SynthesisOptions, generate: Callable[..., Sample]) -> None:
        self._options = options
        self._generate = generate
        self._indices = iter(range(options.count))

    def __getitem__(self, index: int) -> Entry:
        name = f'{self._options.kind}-{self._options.seed}-{index}'
        rng = np.random.default_rng([self._options.seed, index])
        return Entry(name, partial(self._generate, rng, name))

    @override
    def __next__(self) -> Entry:
        return self[next(self._indices)]
