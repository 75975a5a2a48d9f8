"""Converters of label formats. Each yields the entries of one task."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from docmm.structures import MODES

if TYPE_CHECKING:
    from docmm.datasets.build import Entry

# Format name -> (task, module, function, *extra arguments). Modules are imported on first use.
FORMATS: dict[str, tuple[str, ...]] = {
    'jsonl': ('table', 'table.jsonl', 'iter_jsonl_entries'),
    'pubtabnet': ('table', 'table.pubtabnet', 'iter_pubtabnet_entries'),
    'pubtables-1m': ('table', 'table.pubtables', 'iter_pubtables_entries'),
    'icdar2013': ('table', 'icdar2013', 'iter_icdar2013_entries', 'str'),
    'icdar2013-pages': ('table-detection', 'icdar2013', 'iter_icdar2013_entries', 'reg'),
    'coco': ('table-detection', 'table_detection', 'iter_coco_entries'),
    'dibco': ('enhance', 'enhance', 'iter_dataset_entries', 'gt', 'images', 'binarize'),
    'noisyoffice': ('enhance', 'enhance', 'iter_dataset_entries', 'clean', 'noisy', 'denoise'),
    **{f'{mode}-pairs': ('enhance', 'enhance', 'iter_pair_entries', mode) for mode in MODES},
    'clean-pages': ('enhance', 'enhance', 'iter_clean_page_entries'),
    'formulas': ('formula', 'formula', 'iter_jsonl_entries'),
    'im2latex': ('formula', 'formula', 'iter_im2latex_entries'),
    'crohme': ('formula', 'formula', 'iter_crohme_entries'),
    'words': ('spotting', 'spotting', 'iter_jsonl_entries'),
    'mmocr': ('spotting', 'spotting', 'iter_mmocr_entries'),
    **{
        name: ('spotting', 'spotting', 'iter_dataset_entries', name)
        for name in ('icdar2015', 'totaltext', 'funsd', 'sroie')
    },
    'pubtables-1m-words': ('spotting', 'spotting', 'iter_dataset_entries', 'pubtables-1m'),
    'fields': ('extraction', 'extraction', 'iter_jsonl_entries'),
    'donut': ('extraction', 'extraction', 'iter_donut_entries'),
    'sroie-fields': ('extraction', 'extraction', 'iter_sroie_entries'),
    'cord': ('extraction', 'extraction', 'iter_cord_entries'),
    'docvqa': ('extraction', 'extraction', 'iter_docvqa_entries'),
}


def read_labels(format_name: str, labels: Path, images: Path | None) -> tuple[str, Iterator[Entry]]:
    """Open a labeled dataset.

    Args:
        format_name: A key of ``FORMATS``.
        labels: The label file or directory, as listed for each format in ``docs/data.md``.
        images: The image directory, or None for the format's default.

    Returns:
        The task of the format, and the entries.

    Raises:
        OSError: ``labels`` or ``images`` does not exist.
    """
    for path in filter(None, (labels, images)):
        path.stat()  # A missing path is an error, not an empty dataset.
    task, module_name, function_name, *arguments = FORMATS[format_name]
    iter_entries = getattr(import_module(f'.{module_name}', __name__), function_name)
    return task, iter_entries(labels, images, *arguments)
