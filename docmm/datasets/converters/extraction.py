"""Converters of the ``extraction`` task: docmm's JSON Lines, Donut, SROIE, CORD and DocVQA."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz import fuzz

from docmm.datasets.build import Entry
from docmm.datasets.validation.extraction import validate_extraction_label
from docmm.datasets.validation.keys import check_record_keys
from docmm.errors import LabelError
from docmm.io.text_files import MAX_DATASET_BYTES, parse_json, read_json
from docmm.structures import Box, Word
from docmm.structures.labels import FieldsLabel, Sample
from docmm.structures.record import normalize_field_value

from .common import (
    SplitLayout,
    iter_record_entries,
    iter_split_entries,
    parse_quadrilaterals,
    read_image_sample,
    read_named_sample,
)

_LABEL_KEYS = ('fields', 'boxes', 'questions', 'lines', 'caseless')
_ITEM_KEYS = {'questions': ('question', 'answers', 'boxes'), 'lines': ('bbox', 'text')}
_MIN_FUZZY_MATCH_LENGTH = 13  # In characters.
_MIN_FUZZY_MATCH_SCORE = 85  # Out of 100.


def _attach_label(sample: Sample, **label: Any) -> Sample:
    """Validate and normalize ``label``, in which None means an absent key."""
    label = {key: value for key, value in label.items() if value is not None}
    if errors := validate_extraction_label(label, (sample.width, sample.height)):
        raise LabelError('\n'.join(errors))
    return replace(sample, label=FieldsLabel.from_dict(label).to_dict())


def _load_jsonl_record(record: dict[str, Any], image_directory: Path) -> Sample:
    check_record_keys(record, ('image', *_LABEL_KEYS), _ITEM_KEYS)
    label = {key: record.get(key) for key in _LABEL_KEYS}
    return _attach_label(read_named_sample(record, 'image', image_directory), **label)


def _load_donut_record(record: dict[str, Any], image_directory: Path) -> Sample:
    annotation = record['ground_truth']
    if isinstance(annotation, str):
        annotation = parse_json(annotation.encode())
    fields = annotation.get('gt_parse')
    answers_by_question = defaultdict(list)
    unlabeled_questions = []
    for parse in annotation.get('gt_parses') or ():
        if parse.keys() - {'answer'} == {'question'} and parse.get('answer') is None:
            unlabeled_questions.append(parse['question'])
        elif parse.keys() == {'question', 'answer'}:
            answers_by_question[parse['question']].append(parse['answer'])
        elif fields is None:  # All parses are correct, so the first is used.
            fields = parse
    questions = [
        {'question': question, 'answers': answers}
        for question, answers in answers_by_question.items()
    ]
    sample = read_named_sample(record, 'file_name', image_directory)
    return _attach_label(
        sample, fields=fields, questions=questions, unlabeled_questions=unlabeled_questions
    )


def _resolve_jsonl_path(labels: Path) -> Path:
    return labels / 'metadata.jsonl' if labels.is_dir() else labels


def iter_jsonl_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over labels in docmm's ``fields`` format.

    Args:
        labels: A JSON Lines file, or a directory that contains ``metadata.jsonl``.
        images: The image directory. Defaults to the directory of the label file.

    Returns:
        One entry for each record.
    """
    path = _resolve_jsonl_path(labels)
    return iter_record_entries(path, images or path.parent, _load_jsonl_record)


def iter_donut_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over labels in Donut's format.

    Args:
        labels: ``metadata.jsonl``, or its directory.
        images: The image directory. Defaults to the directory of the label file.

    Returns:
        One entry for each record.
    """
    path = _resolve_jsonl_path(labels)
    return iter_record_entries(path, images or path.parent, _load_donut_record)


def locate_field(key: str, text: str, lines: Sequence[Word]) -> list[Box]:
    """Locate a field's value among the text lines of a page, ignoring case.

    Of several exact matches, the last one in a row that also contains ``key`` is chosen, or else
    the first. A long value without an exact match is matched approximately.

    Args:
        key: The field's key.
        text: The field's value.
        lines: The text lines in reading order.

    Returns:
        One box for each line that the match covers, with x interpolated from the character
        offsets. Empty if there is no match.
    """
    text = text.upper()
    line_texts = [line.text.upper() for line in lines]
    page_text = ' '.join(line_texts)
    offsets = np.cumsum([0, *(len(line_text) + 1 for line_text in line_texts)])

    def compute_span_boxes(span: tuple[int, int]) -> list[Box]:
        boxes = []
        for line, start, stop in zip(lines, offsets, offsets[1:] - 1, strict=False):
            if start < span[1] and span[0] < stop:
                x1, y1, x2, y2 = line.bbox
                left, right = np.interp(span, (start, stop), (x1, x2)).tolist()
                boxes.append((left, y1, right, y2))
        return boxes

    pattern = rf'(?<![\d.]){re.escape(text)}(?!\d)'  # Does not match inside a longer number.
    matches = [compute_span_boxes(match.span()) for match in re.finditer(pattern, page_text)]
    key_rows = [line.bbox[1::2] for line in lines if key.upper() in line.text.upper()]
    for boxes in reversed(matches):
        if any(top < (boxes[0][1] + boxes[0][3]) / 2 < bottom for top, bottom in key_rows):
            return boxes
    if matches:
        return matches[0]
    if len(text) < _MIN_FUZZY_MATCH_LENGTH:
        return []
    alignment = fuzz.partial_ratio_alignment(text, page_text, score_cutoff=_MIN_FUZZY_MATCH_SCORE)
    return compute_span_boxes((alignment.dest_start, alignment.dest_end)) if alignment else []


def _read_sroie_label(path: Path, sample: Sample) -> FieldsLabel:
    fields = normalize_field_value(read_json(path)) or {}
    box_directory = path.parent.resolve().parent / 'box'
    lines = []
    for suffix in ('.txt', '.csv'):
        box_path = box_directory / f'{path.stem}{suffix}'
        if box_path.exists():
            lines = [line for line in parse_quadrilaterals(box_path) if line.text != '***']
            break
    boxes = {}
    for key, text in fields.items():
        if field_boxes := locate_field(key, text, lines):
            boxes[key] = field_boxes
    return FieldsLabel(fields, boxes, lines=lines, caseless=True)


def iter_sroie_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over the fields of a SROIE split. Their boxes are derived from ``box/``.

    Args:
        labels: The directory of the split, or its ``entities/``.
        images: The image directory. Defaults to the split's ``img/``.

    Returns:
        One entry for each label file.
    """
    layout = SplitLayout('entities', 'img', r'(.+)\.(?:txt|json)', _read_sroie_label)
    return iter_split_entries(labels, images, layout)


def _unwrap_singletons(value: Any) -> Any:
    """Replace each list of one item with that item, recursively."""
    if isinstance(value, dict):
        return {key: _unwrap_singletons(child) for key, child in value.items()}
    if isinstance(value, list):
        items = [_unwrap_singletons(item) for item in value]
        return items[0] if len(items) == 1 else items
    return value


def _read_cord_label(path: Path, sample: Sample) -> FieldsLabel:
    """Nest the lines as Donut's ``gt_parse`` does. Words with ``is_key`` are not values.

    The category ``menu.sub.nm`` is the key ``nm`` of the ``sub`` object with the line's
    ``sub_group_id``, in the ``menu`` object with its ``group_id``. A repeated key has a list.
    """
    root: dict[str, list] = {}
    objects_by_path: dict[tuple, dict[str, list]] = {}
    boxes = defaultdict(list)
    lines = []
    for line in read_json(path)['valid_line']:
        keys = line['category'].split('.', 2)
        texts = []
        for word in line['words']:
            quad = word['quad']
            polygon = tuple(float(quad[f'{axis}{corner}']) for corner in '1234' for axis in 'xy')
            lines.append(Word(polygon, word['text']))
            if not word.get('is_key') and word['text'].strip():
                texts.append(word['text'])
                boxes[keys[0]].append(lines[-1].bbox)
        if not texts:
            continue
        parent = root
        object_path: tuple = ()
        group_ids = (line['group_id'], line.get('sub_group_id'))
        for key, group_id in zip(keys[:-1], group_ids, strict=False):
            object_path += (key, group_id)
            if object_path not in objects_by_path:
                objects_by_path[object_path] = {}
                parent.setdefault(key, []).append(objects_by_path[object_path])
            parent = objects_by_path[object_path]
        parent.setdefault(keys[-1], []).append(' '.join(texts))
    fields = normalize_field_value(_unwrap_singletons(root)) or {}
    return FieldsLabel(fields, {key: boxes[key] for key in fields}, lines=lines)


def iter_cord_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over a CORD split.

    Args:
        labels: The directory of the split, or its ``json/``.
        images: The image directory. Defaults to the split's ``image/``.

    Returns:
        One entry for each label file.
    """
    layout = SplitLayout('json', 'image', r'(.+)\.json', _read_cord_label)
    return iter_split_entries(labels, images, layout)


def _load_docvqa_sample(image_directory: Path, name: str, records: list[dict]) -> Sample:
    """Load an image. DocVQA has no unanswerable questions, so missing answers are unpublished."""
    questions = []
    unlabeled_questions = []
    for record in records:
        if normalize_field_value(record.get('answers'), 'answers'):
            questions.append({'question': record['question'], 'answers': record['answers']})
        else:
            unlabeled_questions.append(record['question'])
    sample = read_image_sample(image_directory / name, {}, name)
    return _attach_label(sample, questions=questions, unlabeled_questions=unlabeled_questions)


def iter_docvqa_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over a DocVQA split.

    Args:
        labels: The JSON file of the split.
        images: The image directory. Defaults to the directory of ``labels``.

    Yields:
        One entry for each image, with all its questions.

    Raises:
        LabelError: The file is not in DocVQA's format.
    """
    records_by_image = defaultdict(list)
    try:
        for record in read_json(labels, max_bytes=MAX_DATASET_BYTES)['data']:
            records_by_image[str(record['image'])].append(record)
    except (KeyError, TypeError):
        raise LabelError(f'{labels}: data: expected a list of objects with an image key') from None
    for name, records in records_by_image.items():
        yield Entry(name, partial(_load_docvqa_sample, images or labels.parent, name, records))
