"""Converters of the ``enhance`` task: input and target pairs, and clean pages."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from docmm.datasets.build import Entry
from docmm.errors import InputError, LabelError, NotFoundError, OptionError
from docmm.io.files import is_nested_path
from docmm.io.inputs import find_inputs
from docmm.io.pages import read_pages
from docmm.io.samples import encode_sample
from docmm.structures.labels import PairLabel, Sample

from .common import read_image_sample

# The stem suffixes with which public datasets distinguish an input from its target.
_ROLE_SUFFIX_PATTERN = re.compile(r'[_-](gt|estgt|in|blur|orig|clean|noisy)$')


def _group_by_pair_key(directory: Path) -> dict[str, list[Path]]:
    paths_by_key = defaultdict(list)
    for file in find_inputs([directory]):
        stem = file.name.rpartition('.')[0].casefold()
        paths_by_key[_ROLE_SUFFIX_PATTERN.sub('', stem)].append(directory / file.name)
    return paths_by_key


def _load_pair(
    image_paths: list[Path], target_paths: list[Path], mode: str, image_directory: Path
) -> Sample:
    if len(image_paths) > 1 or len(target_paths) > 1:
        paths = ', '.join(map(str, image_paths + target_paths))
        raise LabelError(f'ambiguous pair: expected one image and one target, got {paths}')
    if not image_paths or not target_paths:
        missing_role = 'target' if image_paths else 'image'
        raise NotFoundError(f'found no {missing_role} with a matching name')
    label = PairLabel(mode, read_image_sample(target_paths[0], {}).image)
    name = image_paths[0].relative_to(image_directory).as_posix()
    return read_image_sample(image_paths[0], vars(label), name)


def iter_pair_entries(labels: Path, images: Path | None, mode: str) -> Iterator[Entry]:
    """Pair inputs with targets by name, ignoring case, the extension and a suffix such as ``_gt``.

    Args:
        labels: The directory of the targets.
        images: The directory of the inputs.
        mode: One of ``MODES``.

    Yields:
        One entry for each name in either directory.

    Raises:
        OptionError: ``images`` is None, or overlaps ``labels``.
    """
    if images is None or is_nested_path(labels, images):
        raise OptionError(
            f'images must be a directory of inputs, separate from the targets in {labels}; '
            f'got {images}',
            option='images',
        )
    inputs = _group_by_pair_key(images)
    targets = _group_by_pair_key(labels)
    for key in sorted(inputs.keys() | targets.keys()):
        location = str((inputs[key] + targets[key])[0])
        yield Entry(location, partial(_load_pair, inputs[key], targets[key], mode, images))


def iter_dataset_entries(
    labels: Path, images: Path | None, target_directory: str, input_directory: str, mode: str
) -> Iterator[Entry]:
    """Iterate over the pairs of a public dataset.

    Args:
        labels: The dataset's directory, or the directory of the targets if ``images`` is given.
        images: The directory of the inputs, or None.
        target_directory: The name of the dataset's subdirectory of targets.
        input_directory: The name of its subdirectory of inputs.
        mode: One of ``MODES``.

    Returns:
        The entries of :func:`iter_pair_entries`.
    """
    if images is None:
        return iter_pair_entries(labels / target_directory, labels / input_directory, mode)
    return iter_pair_entries(labels, images, mode)


def iter_clean_page_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over clean pages, which need no targets.

    Args:
        labels: An image, a PDF, or a directory of them.
        images: Unused.

    Yields:
        One entry for each page, grouped by file.
    """
    for file in find_inputs([labels]):
        try:
            for page in read_pages(str(file.path)):
                name = f'{file.name}, page {page.index + 1}'
                load = partial(encode_sample, name, page.image, vars(PairLabel()))
                yield Entry(name, load, file.name)
        except InputError as error:
            yield Entry.from_error(str(file.path), error)
