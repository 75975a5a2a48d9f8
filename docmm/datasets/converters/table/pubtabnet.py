"""Converter of PubTabNet: its JSON Lines labels, and the HTML-only JSON of its evaluation sets."""

import html
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from docmm.datasets.build import Entry
from docmm.datasets.converters.common import get_article_id, read_image_sample
from docmm.errors import InputError, LabelError, OptionError
from docmm.io.json_records import iter_json_records
from docmm.io.text_files import MAX_DATASET_BYTES, read_json
from docmm.structures import Table
from docmm.structures.labels import Sample, TableLabel
from docmm.structures.markup import parse_html_cells


def _join_cell_tokens(tokens: list[str]) -> str:
    """Return a cell's HTML. A one-character token is text, and a longer one is an inline tag."""
    return ''.join(html.escape(token) if len(token) == 1 else token for token in tokens)


def _load_jsonl_record(record: dict[str, Any], image_directory: Path) -> Sample:
    cells = record['html']['cells']
    *prefixes, suffix = ''.join(record['html']['structure']['tokens']).split('</td>')
    if len(prefixes) != len(cells):
        raise LabelError(
            f'html.cells: expected {len(prefixes)} cells as in html.structure, got {len(cells)}'
        )
    content = ''.join(
        f'{prefix}{_join_cell_tokens(cell["tokens"])}</td>'
        for prefix, cell in zip(prefixes, cells, strict=True)
    )
    markup = f'<table>{content}{suffix}</table>'
    table = Table(parse_html_cells(markup)).replace_boxes(cell.get('bbox') for cell in cells)
    label = TableLabel(Table.from_cells(table.cells), html=markup)
    return read_image_sample(image_directory / record['filename'], label.to_dict())


def _load_html_record(record: dict[str, Any], image_path: Path) -> Sample:
    label = TableLabel(Table.from_cells(parse_html_cells(record['html'])), html=record['html'])
    return read_image_sample(image_path, label.to_dict())


def iter_pubtabnet_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over a PubTabNet split.

    Args:
        labels: The JSON Lines file, which covers all splits, or an evaluation set's JSON file.
        images: The image directory. The name ``train``, ``val`` or ``test`` selects that split.

    Yields:
        One entry for each table, grouped by article.

    Raises:
        OptionError: ``images`` is None.
    """
    if images is None:
        raise OptionError(
            'pubtabnet requires images, the directory of one split, such as train', option='images'
        )
    if labels.suffix.lower() == '.json':
        for name, record in read_json(labels, max_bytes=MAX_DATASET_BYTES).items():
            load = partial(_load_html_record, record, images / name)
            yield Entry(name, load, get_article_id(name))
        return
    for location, record in iter_json_records(labels):
        if isinstance(record, InputError):
            yield Entry.from_error(location, record)
            continue
        split = record.get('split', images.name)
        if split == images.name or images.name not in ('train', 'val', 'test'):
            group = get_article_id(str(record.get('filename')))
            yield Entry(location, partial(_load_jsonl_record, record, images), group)
