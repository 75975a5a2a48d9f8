"""Seeded generators of labeled images. Each yields entries for one task's store."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING

from docmm.errors import OptionError
from docmm.structures import MODES

if TYPE_CHECKING:
    from docmm.datasets.build import Entry

    from .options import SynthesisOptions

# Maps each kind to its task, generator module and generator function. Modules are imported lazily.
KINDS = {
    'tables': ('table', 'table.tables', 'iter_table_entries'),
    'pages': ('table-detection', 'table_detection.pages', 'iter_page_entries'),
    'word-pages': ('spotting', 'spotting.pages', 'iter_word_page_entries'),
    'scenes': ('spotting', 'spotting.scenes', 'iter_scene_entries'),
    'curved': ('spotting', 'spotting.scenes', 'iter_curved_entries'),
    'receipts': ('extraction', 'extraction.receipts', 'iter_receipt_entries'),
    'reprints': ('extraction', 'extraction.reprints', 'iter_reprint_entries'),
    'formulas': ('formula', 'formula.printed', 'iter_formula_entries'),
    'handwriting': ('formula', 'formula.handwriting', 'iter_handwriting_entries'),
    'clean-pages': ('enhance', 'enhance.pages', 'iter_clean_entries'),
    **dict.fromkeys(MODES, ('enhance', 'enhance.pages', 'iter_degraded_entries')),
}
_WORD_LIST_KINDS = ('word-pages', 'scenes', 'curved', 'receipts')
# Maps each kind-specific option to the kinds that support it.
_KINDS_BY_OPTION = {
    'held_out': (*_WORD_LIST_KINDS, *MODES),
    'words': _WORD_LIST_KINDS,
    'tables': ('pages',),
    'formulas': ('formulas', 'handwriting'),
    'ink': ('handwriting',),
    'like': ('reprints',),
}


def generate_entries(options: SynthesisOptions) -> tuple[str, Iterator[Entry]]:
    """Run the generator for ``options.kind``.

    Args:
        options: The synthesis options.

    Returns:
        The task of the dataset, and its entries.

    Raises:
        OptionError: An option is set that ``options.kind`` does not support, or one that it
            requires is missing.
    """
    for option, kinds in _KINDS_BY_OPTION.items():
        if getattr(options, option) and options.kind not in kinds:
            raise OptionError(
                f'{option} requires kind to be one of {", ".join(kinds)}; got {options.kind}',
                option=option,
            )
    task, module_name, function_name = KINDS[options.kind]
    iter_entries = getattr(import_module(f'.{module_name}', __name__), function_name)
    return task, iter_entries(options)
