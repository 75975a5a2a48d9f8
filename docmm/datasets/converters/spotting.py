"""Converters of the ``spotting`` task: docmm's JSON Lines, mmocr's JSON and public datasets."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from docmm.datasets.build import Entry
from docmm.datasets.validation.common import validate_box
from docmm.datasets.validation.keys import check_record_keys
from docmm.datasets.validation.spotting import validate_word, validate_words
from docmm.errors import LabelError
from docmm.imaging.line_words import find_word_spans
from docmm.io.pages import read_image
from docmm.io.text_files import MAX_DATASET_BYTES, decode_text, read_bytes, read_json
from docmm.structures import Word
from docmm.structures.labels import Sample, WordsLabel, flatten_points

from .common import (
    SplitLayout,
    iter_record_entries,
    iter_split_entries,
    parse_quadrilaterals,
    read_named_sample,
)

_TOTAL_TEXT_RECORD_PATTERN = re.compile(
    r'\s*x:\s*\[\[(?P<xs>[^]]*)\]\],\s*y:\s*\[\[(?P<ys>[^]]*)\]\],\s*ornt:\s*\[[^]]*\],'
    r'\s*transcriptions:\s*\[(?:u?(?P<quote>[\'"])(?P<text>.*)(?P=quote))?\]\s*',
    re.DOTALL,
)
# Total-Text's transcriptions are the output of Python's repr.
_ESCAPE_PATTERN = re.compile(r"""\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[\\'"nrt])""")
_FLAG_KEYS = ('partial', 'caseless', 'model_labelled')
# Maps the ligatures and homoglyphs in PDF text layers to canonical characters.
_HOMOGLYPH_TRANSLATION = str.maketrans(
    {'ﬁ': 'fi', 'ﬂ': 'fl', 'ﬀ': 'ff', 'ﬃ': 'ffi', 'ﬄ': 'ffl', 'μ': 'µ', '‐': '-'}
)


def _load_jsonl_record(record: dict[str, Any], image_directory: Path) -> Sample:
    check_record_keys(record, ('image', *_FLAG_KEYS), {'words': ('polygon', 'bbox', 'text')})
    flags = {key: record.get(key) or False for key in _FLAG_KEYS}
    sample = read_named_sample(record, 'image', image_directory)
    if errors := validate_words(record['words'], (sample.width, sample.height)):
        raise LabelError('\n'.join(errors))
    return replace(sample, label=WordsLabel.from_dict({'words': record['words']} | flags).to_dict())


def iter_jsonl_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over labels in docmm's ``words`` format.

    Args:
        labels: A JSON Lines file.
        images: The image directory. Defaults to the directory of ``labels``.

    Returns:
        One entry for each record.
    """
    return iter_record_entries(labels, images or labels.parent, _load_jsonl_record)


def _repair_ignored_regions(label: WordsLabel, sample: Sample) -> WordsLabel:
    """Clip each invalid ignored region to the image, or drop it if it covers no pixels.

    Public datasets have such regions, which must not invalidate the other words of an image.
    """
    size = (sample.width, sample.height)
    words = []
    for word in label.words:
        has_three_points = len(word.polygon) >= 6
        if word.text or (has_three_points and not validate_box(word.bbox, 'polygon', size)):
            words.append(word)
        elif has_three_points:
            x1, y1, x2, y2 = word.bbox
            box = (max(x1, 0), max(y1, 0), min(x2, sample.width), min(y2, sample.height))
            if box[0] < box[2] and box[1] < box[3] and not validate_box(box, 'polygon', size):
                words.append(Word.from_box(box, ''))
    return replace(label, words=words)


def _read_mmocr_ignored_region(instance: dict[str, Any]) -> Word:
    coordinates = tuple(map(float, flatten_points(instance.get('polygon') or [])))
    if (not coordinates or len(coordinates) % 2) and instance.get('bbox'):
        return Word.from_box(instance['bbox'], '')
    return Word(coordinates[: len(coordinates) // 2 * 2], '')


def _load_mmocr_record(record: dict, image_directory: Path) -> Sample:
    sample = read_named_sample(record, 'img_path', image_directory)
    size = (sample.width, sample.height)
    words = []
    errors = []
    for index, instance in enumerate(record['instances']):
        if instance.get('ignore') or ('text' in instance and instance['text'] in (None, '')):
            words.append(_read_mmocr_ignored_region(instance))
        elif word_errors := validate_word(instance, f'instances[{index}]', size):
            errors += word_errors
        else:
            words += WordsLabel.from_dict({'words': [instance]}).words
    if errors:
        raise LabelError('\n'.join(errors))
    return replace(sample, label=_repair_ignored_regions(WordsLabel(words), sample).to_dict())


def iter_mmocr_entries(labels: Path, images: Path | None) -> Iterator[Entry]:
    """Iterate over labels in mmocr's format.

    Args:
        labels: A ``textspotting_*.json`` file from mmocr's dataset preparer.
        images: The image directory. Defaults to the directory of ``labels``.

    Yields:
        One entry for each image.

    Raises:
        LabelError: The file has no ``data_list``.
    """
    records = read_json(labels, max_bytes=MAX_DATASET_BYTES).get('data_list')
    if not isinstance(records, list):
        raise LabelError(f'{labels}: data_list: expected a list, got {records!r:.40}')
    for index, record in enumerate(records):
        load = partial(_load_mmocr_record, record, images or labels.parent)
        yield Entry(f'data_list[{index}]', load)


def _read_icdar2015_label(path: Path, sample: Sample) -> WordsLabel:
    words = [
        replace(word, text='') if word.text == '###' else word
        for word in parse_quadrilaterals(path)
    ]
    return _repair_ignored_regions(WordsLabel(words), sample)


def _read_total_text_label(path: Path, sample: Sample) -> WordsLabel:
    records = re.split(r'[\r\n](?=x:\s*\[\[)', decode_text(read_bytes(path)))
    words = []
    for record in filter(str.strip, records):
        match = _TOTAL_TEXT_RECORD_PATTERN.fullmatch(record)
        if not match or len(match['xs'].split()) != len(match['ys'].split()):
            raise LabelError(f'expected a Total-Text record, got {record.strip()!r:.80}')
        points = list(zip(match['xs'].split(), match['ys'].split(), strict=True))
        polygon = tuple(float(coordinate) for point in points for coordinate in point)
        if len(points) > 2:  # A few ignored regions are a single point, with no area.
            text = _ESCAPE_PATTERN.sub(
                lambda escape: codecs.decode(escape[0], 'unicode_escape'), match['text'] or ''
            )
            words.append(Word(polygon, '' if text == '#' else text))
    return _repair_ignored_regions(WordsLabel(words), sample)


def _read_funsd_label(path: Path, sample: Sample) -> WordsLabel:
    words = (word for entity in read_json(path)['form'] for word in entity['words'])
    label = WordsLabel([Word.from_box(word['box'], word['text'].strip()) for word in words])
    return _repair_ignored_regions(label, sample)


def _read_sroie_label(path: Path, sample: Sample) -> WordsLabel:
    """Split SROIE's uppercase lines into words. A line with ambiguous gaps is ignored."""
    image = read_image(sample.image)
    words = []
    for line in parse_quadrilaterals(path):
        x1, y1, x2, y2 = (max(round(coordinate), 0) for coordinate in line.bbox)
        texts = [] if line.text == '***' else line.text.split()
        spans = find_word_spans(image[y1:y2, x1:x2], texts) if texts else None
        if spans:
            for (start, stop), text in zip(spans, texts, strict=True):
                words.append(Word.from_box((x1 + start - 1, y1, x1 + stop + 1, y2), text))
        else:
            words.append(replace(line, text=''))
    return _repair_ignored_regions(WordsLabel(words, caseless=True), sample)


def _read_pubtables_label(path: Path, sample: Sample) -> WordsLabel:
    """Clip words to the image. A word that the border truncates becomes an ignored region."""
    width = sample.width
    height = sample.height
    words = []
    for word in read_json(path, list):
        x1, y1, x2, y2 = word['bbox']
        tolerance = (y2 - y1) / 6
        is_visible = x1 > -1 and x2 < width + 1 and y1 > -tolerance and y2 < height + tolerance
        box = (max(x1, 0), max(y1, 0), min(x2, width), min(y2, height))
        if box[0] < box[2] and box[1] < box[3] and (text := word['text'].strip()):
            text = text.translate(_HOMOGLYPH_TRANSLATION) if is_visible else ''
            words.append(Word.from_box(box, text))
    return WordsLabel(words)


_LAYOUTS = {
    'icdar2015': SplitLayout('gt', 'images', r'gt_(.+)\.txt', _read_icdar2015_label),
    'totaltext': SplitLayout('gt', 'images', r'poly_gt_(.+)\.txt', _read_total_text_label),
    'funsd': SplitLayout('annotations', 'images', r'(.+)\.json', _read_funsd_label),
    'sroie': SplitLayout('box', 'img', r'(.+)\.(?:txt|csv)', _read_sroie_label),
    'pubtables-1m': SplitLayout('words', 'images', r'(.+)_words\.json', _read_pubtables_label),
}


def iter_dataset_entries(labels: Path, images: Path | None, dataset_name: str) -> Iterator[Entry]:
    """Iterate over a split of a public dataset.

    Args:
        labels: The directory of the split, or its label directory.
        images: The image directory, or None for the dataset's default.
        dataset_name: A key of ``_LAYOUTS``.

    Returns:
        One entry for each label file.
    """
    return iter_split_entries(labels, images, _LAYOUTS[dataset_name])
