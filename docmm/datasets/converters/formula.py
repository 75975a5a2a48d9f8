"""Converters of the ``formula`` task: docmm's JSON Lines, im2latex-100k and CROHME."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from docmm.datasets.build import Entry
from docmm.datasets.validation.keys import check_record_keys
from docmm.errors import LabelError, NotFoundError
from docmm.io.files import add_error_context
from docmm.io.inkml import read_ink_file
from docmm.io.inputs import find_inputs
from docmm.io.samples import encode_sample
from docmm.io.text_files import decode_text, iter_numbered_lines
from docmm.structures.labels import FormulaLabel, Sample

from .common import get_file_name, iter_record_entries, read_image_sample

# In JSON, a command such as \nu with an unescaped backslash is a line feed followed by letters.
_UNESCAPED_COMMAND_PATTERN = re.compile(r'\n(abla|atural|e|earrow|eg|eq|i|ot|otin|u)(?![A-Za-z])')


def _check_unescaped_commands(latex: Any) -> None:
    """Reject a probable ``\\n...`` command, unless a backslash shows that the writer escapes."""
    if not isinstance(latex, str) or '\\' in latex:
        return
    if match := _UNESCAPED_COMMAND_PATTERN.search(latex):
        raise LabelError(
            f'latex: has a line feed before {match[1]!r}; write \\\\n{match[1]} in JSON for the '
            'command, or replace the line feed with a space'
        )


def _load_ink_sample(path: Path, label: FormulaLabel | None, name: str) -> Sample:
    """Rasterize an InkML file. ``label`` defaults to its ``truth`` annotation."""
    with add_error_context(path):
        ink = read_ink_file(path)
    if not ink.strokes:
        raise LabelError(f'{path}: has no strokes')
    if label is None:
        if not ink.truth:
            raise LabelError(f'{path}: has no truth annotation')
        label = FormulaLabel(ink.truth)
    return encode_sample(name, ink.draw(), vars(label))


def _load_jsonl_record(record: dict[str, Any], image_directory: Path) -> Sample:
    check_record_keys(record, ('image', 'latex'))
    name = get_file_name(record, 'image')
    _check_unescaped_commands(record['latex'])
    label = FormulaLabel(record['latex'])
    if name.lower().endswith('.inkml'):
        return _load_ink_sample(image_directory / name, label, name)
    return read_image_sample(image_directory / name, vars(label), name)


def iter_jsonl_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over labels in docmm's ``formulas`` format.

    Args:
        labels: A JSON Lines file.
        images: The directory of the images and InkML files. Defaults to that of ``labels``.

    Returns:
        One entry for each record.
    """
    return iter_record_entries(labels, images or labels.parent, _load_jsonl_record)


def _make_reference_label(text: str) -> FormulaLabel:
    """Make a label that keeps a public dataset's space-separated tokens."""
    tokens = text.split()
    if not tokens:
        raise LabelError('the label is empty')
    return FormulaLabel(text.strip(), ' '.join(tokens))


def _load_im2latex_line(line: bytes, formulas: list[bytes], image_directory: Path) -> Sample:
    fields = decode_text(line).split()[:2]
    if len(fields) < 2 or not any(field.isdecimal() for field in fields):
        raise LabelError(f'expected a formula index and an image name, got {fields!r:.60}')
    if not fields[0].isdecimal():  # Both column orders are in use.
        fields.reverse()
    index = int(fields[0])
    if index >= len(formulas):
        raise LabelError(f'the formula index must be in [0, {len(formulas)}), got {index}')
    label = _make_reference_label(decode_text(formulas[index]))
    stem = fields[1].removesuffix('.png')
    return read_image_sample(image_directory / f'{stem}.png', vars(label))


def iter_im2latex_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over an im2latex-100k split.

    Args:
        labels: The list file of the split. Its directory must contain ``*formulas.norm.lst``.
        images: The image directory. Defaults to ``images/`` in that directory.

    Yields:
        One entry for each line of ``labels``.

    Raises:
        NotFoundError: There is not exactly one formula list.
    """
    list_paths = sorted(labels.parent.glob('*formulas.norm.lst'))
    if len(list_paths) != 1:
        raise NotFoundError(
            f'{labels.parent}: expected one file named *formulas.norm.lst, got {len(list_paths)}'
        )
    content = list_paths[0].read_bytes()
    # Some published formulas contain a CR, so it is a line end only in a file without LF.
    formulas = content.split(b'\n' if b'\n' in content.rstrip() else b'\r')
    image_directory = images or labels.parent / 'images'
    for location, line in iter_numbered_lines(labels):
        yield Entry(location, partial(_load_im2latex_line, line, formulas, image_directory))


def _load_caption_line(line: bytes, paths_by_stem: dict[str, Path]) -> Sample:
    name, _, caption = decode_text(line).replace('\t', ' ').strip().partition(' ')
    if name not in paths_by_stem:
        raise NotFoundError(f'found no {name}.inkml')
    return _load_ink_sample(paths_by_stem[name], _make_reference_label(caption), name)


def iter_crohme_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over a CROHME split.

    Args:
        labels: A file of ``name<TAB>tokens`` captions, or a directory of InkML files with
            ``truth`` annotations.
        images: For a caption file, the InkML directory. Defaults to the directory of ``labels``.

    Yields:
        One entry for each caption, or for each InkML file.
    """
    directory = labels if labels.is_dir() else images or labels.parent
    paths = [directory / file.name for file in find_inputs([directory], ['.inkml'])]
    if labels.is_dir():
        for path in paths:
            yield Entry(str(path), partial(_load_ink_sample, path, None, path.stem))
        return
    paths_by_stem = {path.stem: path for path in paths}
    for location, line in iter_numbered_lines(labels):
        yield Entry(location, partial(_load_caption_line, line, paths_by_stem))
