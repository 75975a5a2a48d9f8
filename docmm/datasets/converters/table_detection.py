"""Converter of the ``table-detection`` task: COCO detection files."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from docmm.datasets.build import Entry
from docmm.errors import LabelError
from docmm.io.text_files import MAX_DATASET_BYTES, read_json
from docmm.structures.labels import Sample

from .common import get_file_name, read_image_sample

_IS_ROTATED_BY_CATEGORY = {'table': False, 'table rotated': True}


def _load_page(
    image_info: dict[str, Any], annotations: list[tuple[Any, bool]], image_directory: Path
) -> Sample:
    tables = [
        {'bbox': [x, y, x + width, y + height], 'rotated': is_rotated}
        for (x, y, width, height), is_rotated in annotations
    ]
    name = get_file_name(image_info, 'file_name')
    sample = read_image_sample(image_directory / name, {'tables': tables}, name)
    actual_size = (sample.width, sample.height)
    labeled_size = (image_info.get('width', sample.width), image_info.get('height', sample.height))
    if labeled_size != actual_size:
        raise LabelError(
            f'width, height: expected {actual_size}, the size of {name}, got {labeled_size}'
        )
    return sample


def iter_coco_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over the pages of a COCO detection file.

    Categories other than ``table`` and ``table rotated``, such as figures, become background.

    Args:
        labels: The JSON file.
        images: The image directory. Defaults to the directory of ``labels``.

    Yields:
        One entry for each image, then a failing entry for each unknown ``image_id``.

    Raises:
        LabelError: The file is not in COCO's format, or has no table category.
    """
    data = read_json(labels, max_bytes=MAX_DATASET_BYTES)
    annotations_by_image: dict[Any, list[tuple[Any, bool]]] = defaultdict(list)
    try:
        category_names = {
            category['id']: category['name'].lower().replace('_', ' ')
            for category in data['categories']
        }
        if _IS_ROTATED_BY_CATEGORY.keys().isdisjoint(category_names.values()):
            raise LabelError(f'{labels}: no category is named "table" or "table rotated"')
        for annotation in data['annotations']:
            name = category_names[annotation['category_id']]
            if name in _IS_ROTATED_BY_CATEGORY:
                annotations = annotations_by_image[annotation['image_id']]
                annotations.append((annotation['bbox'], _IS_ROTATED_BY_CATEGORY[name]))
        pages = [(info, annotations_by_image[info['id']]) for info in data['images']]
        unknown_ids = annotations_by_image.keys() - {info['id'] for info in data['images']}
    except (KeyError, TypeError, AttributeError) as error:
        raise LabelError(f'{labels}: not a COCO detection file ({error!r})') from None
    for index, (image_info, annotations) in enumerate(pages):
        load = partial(_load_page, image_info, annotations, images or labels.parent)
        yield Entry(f'images[{index}]', load)
    for image_id in sorted(unknown_ids, key=str):
        cause = LabelError(f'image_id: no image has the id {image_id!r:.40}')
        yield Entry.from_error('annotations', cause)
