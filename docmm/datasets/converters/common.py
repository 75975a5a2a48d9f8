"""Utilities for the converters of all tasks."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from docmm.datasets.build import Entry
from docmm.errors import InputError, LabelError, NotFoundError
from docmm.io.files import add_error_context
from docmm.io.inputs import find_inputs
from docmm.io.json_records import iter_json_records
from docmm.io.pages import read_image
from docmm.io.text_files import decode_text, iter_numbered_lines
from docmm.structures import Word
from docmm.structures.labels import FieldsLabel, Sample, WordsLabel


@dataclass(frozen=True)
class SplitLayout:
    """The directory layout of a dataset split with one label file per image.

    Attributes:
        label_directory: The default name of the label directory.
        image_directory: The default name of the image directory, which is its sibling.
        label_pattern: A regular expression for label file names. Group 1 is the image's stem.
        read_label: Reads a label file, given the unlabeled sample of its image.
    """

    label_directory: str
    image_directory: str
    label_pattern: str
    read_label: Callable[[Path, Sample], WordsLabel | FieldsLabel]


def read_image_sample(path: Path, label: dict[str, Any], name: str | None = None) -> Sample:
    """Read an image file as a sample, without re-encoding it.

    Args:
        path: The image file.
        label: The serialized label.
        name: The sample name. Defaults to the file name.

    Returns:
        The sample.

    Raises:
        InputError: The image cannot be decoded.
    """
    content = path.read_bytes()
    with add_error_context(path):
        height, width = read_image(content).shape[:2]
    return Sample(name or path.name, content, width, height, label)


def get_file_name(record: dict[str, Any], key: str) -> str:
    """Get a file name from a record.

    Args:
        record: A parsed JSON object.
        key: The key of the file name.

    Returns:
        The file name, with Windows separators replaced by slashes.

    Raises:
        LabelError: The value is not a string.
    """
    if not isinstance(record[key], str):
        raise LabelError(f'{key}: expected a file name, got {record[key]!r:.40}')
    return record[key].replace('\\', '/')


def read_named_sample(record: dict[str, Any], key: str, image_directory: Path) -> Sample:
    """Read the image that a record refers to.

    Args:
        record: A parsed JSON object.
        key: The key of the file name.
        image_directory: The directory to which the file name is relative.

    Returns:
        A sample with an empty label.
    """
    name = get_file_name(record, key)
    return read_image_sample(image_directory / name, {}, name)


def iter_record_entries(
    labels: Path, image_directory: Path, load_record: Callable[[dict[str, Any], Path], Sample]
) -> Iterator[Entry]:
    """Iterate over a label file of JSON records.

    Args:
        labels: The label file, in any layout that ``iter_json_records`` reads.
        image_directory: Passed to ``load_record``.
        load_record: Loads a sample from a record and the image directory.

    Yields:
        One entry for each record.
    """
    for location, record in iter_json_records(labels):
        if isinstance(record, InputError):
            yield Entry.from_error(location, record)
        else:
            yield Entry(location, partial(load_record, record, image_directory))


def get_article_id(file_name: str) -> str | None:
    """Get the PubMed Central ID with which a file name starts.

    Args:
        file_name: A name such as ``PMC123_table_0.xml``.

    Returns:
        The ID, or None if the name has none.
    """
    match = re.match(r'PMC\d+', file_name)
    return match[0] if match else None


def parse_quadrilaterals(path: Path) -> Iterator[Word]:
    """Parse a label file in the ICDAR 2015 format.

    Args:
        path: A file of ``x1,y1,x2,y2,x3,y3,x4,y4,text`` lines, in pixels.

    Yields:
        One word for each non-blank line.

    Raises:
        LabelError: A line has fewer than nine fields.
    """
    for location, line in iter_numbered_lines(path):
        *coordinates, text = decode_text(line).strip().split(',', 8)
        if len(coordinates) < 8:
            raise LabelError(
                f'{location}: expected 9 comma-separated fields (8 coordinates and a text), '
                f'got {len(coordinates) + 1}'
            )
        yield Word(tuple(map(float, coordinates)), text.strip())


def _load_split_sample(label_path: Path, image_path: Path | None, layout: SplitLayout) -> Sample:
    if image_path is None:
        raise NotFoundError('found no image with a matching name')
    sample = read_image_sample(image_path, {})
    return replace(sample, label=layout.read_label(label_path, sample).to_dict())


def iter_split_entries(labels: Path, images: Path | None, layout: SplitLayout) -> Iterator[Entry]:
    """Iterate over a dataset split with one label file per image.

    Args:
        labels: The directory of the split, or its label directory.
        images: The image directory, or None for the layout's default.
        layout: The layout of the split.

    Yields:
        One entry for each label file, grouped by PubMed Central article if it has one.
    """
    if (labels / layout.label_directory).is_dir():
        labels = labels / layout.label_directory
    image_files = find_inputs([images or labels.resolve().parent / layout.image_directory])
    images_by_stem = {file.path.stem: file.path for file in image_files if file.path}
    for label_path in sorted(labels.iterdir()):
        if match := re.fullmatch(layout.label_pattern, label_path.name):
            load = partial(_load_split_sample, label_path, images_by_stem.get(match[1]), layout)
            yield Entry(label_path.name, load, get_article_id(label_path.name))
