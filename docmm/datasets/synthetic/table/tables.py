"""Synthetic table images."""

from collections.abc import Iterator

from docmm.datasets.build import Entry
from docmm.datasets.synthetic.common.table_drawing import generate_table_sample
from docmm.datasets.synthetic.options import SynthesisOptions


def iter_table_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create the entries of the ``tables`` kind.

    Args:
        options: The synthesis options.

    Returns:
        ``options.count`` entries.
    """
    return options.iter_entries(generate_table_sample)
