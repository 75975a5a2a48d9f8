"""Builds training queries, with their target regions and texts, from a label."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from docmm.structures import Word
from docmm.structures.labels import FieldsLabel
from docmm.structures.record import make_key_token, to_tokens
from docmm.structures.word import Box

RECORD_TOKEN = '<record>'
ASK_TOKEN = '<ask>'
FIND_TOKEN = '<find>'
READ_TOKEN = '<read>'
MODES = ('prompt', 'total', 'question', 'spotting')


def make_text_prompt(task_token: str, text: str) -> list[str]:
    """Tokenize a prompt that contains free text.

    Args:
        task_token: ``ASK_TOKEN`` or ``FIND_TOKEN``.
        text: A question, or the text to locate. Case and whitespace are normalized.

    Returns:
        ``task_token``, followed by the byte tokens of ``text``.
    """
    return [task_token, *to_tokens(' '.join(text.casefold().split()))]


@dataclass
class Query:
    """A training query. An attribute is None if the label does not supervise it.

    Attributes:
        prompt: The prompt tokens. If None, the text is decoded from the ground-truth region.
        boxes: The target region in pixels, in reading order. Empty if the page lacks the item.
        text: The target tokens.
        parts: For a record query, the queries of its values in the order of ``text``.
    """

    prompt: list[str] | None
    boxes: Sequence[Box] | None
    text: list[str] | None
    parts: Sequence['Query'] = ()


def _get_absent_region(label: FieldsLabel) -> list[Box] | None:
    """Return the target region of an item that the page lacks.

    It is None if the label has no boxes: with only empty targets, every mask would become empty.
    """
    has_boxes = label.boxes or any(question.boxes for question in label.questions)
    return [] if has_boxes else None


def _build_field_queries(
    label: FieldsLabel, keys: Sequence[str], modes: Collection[str]
) -> list[Query]:
    """Return the record query, followed by one query for each key."""
    record = label.fields or {}
    regions = {
        key: label.boxes.get(key) or (None if key in record else _get_absent_region(label))
        for key in keys
    }
    record_region = None
    if None not in regions.values():
        record_region = [box for boxes in regions.values() for box in boxes or ()]
    record_text = to_tokens(record) if 'total' in modes else None
    parts = [
        Query(None, label.boxes.get(key), to_tokens(record[key], True)) for key in sorted(record)
    ]
    queries = [Query([RECORD_TOKEN], record_region, record_text, parts)]
    for key, boxes in regions.items():
        text = to_tokens(record.get(key), True) if 'prompt' in modes else None
        queries.append(Query([make_key_token(key)], boxes, text))
    return queries


def _find_line_block(boxes: np.ndarray, first_index: int, max_extra_lines: int) -> list[int]:
    """Return ``first_index`` and the indices of up to ``max_extra_lines`` lines directly below."""
    indices = [first_index]
    lefts, tops, rights, _ = boxes.T
    for _ in range(max_extra_lines):
        x1, y1, x2, y2 = boxes[indices[-1]]
        relative_offsets = (tops - y1) / (y2 - y1 + 1)
        is_below = (abs(relative_offsets - 1.2) < 0.5) & (lefts < x2) & (x1 < rights)
        if not is_below.any():
            break
        indices.append(int(np.where(is_below, tops, np.inf).argmin()))
    return indices


def _sample_line_queries(lines: Sequence[Word], max_count: int) -> Iterator[Query]:
    """Yield segmentation-to-text queries, and a quarter as many text-to-segmentation queries."""
    boxes = [line.bbox for line in lines]
    texts = [line.text.casefold() for line in lines]
    box_array = np.array(boxes)
    extra_line_counts = np.random.choice((0, 0, 1, 3), max_count)
    for sample_index, line_index in enumerate(np.random.permutation(len(lines))[:max_count]):
        block = _find_line_block(box_array, line_index, extra_line_counts[sample_index])
        block_text = ' '.join(lines[index].text for index in block)
        yield Query(None, [boxes[index] for index in block], to_tokens(block_text))
        if sample_index < max_count / 4:
            line_text = texts[line_index]
            matches = [box for box, text in zip(boxes, texts, strict=True) if text == line_text]
            yield Query(make_text_prompt(FIND_TOKEN, line_text), matches, None)


def sample_training_queries(
    label: FieldsLabel, keys: Sequence[str], modes: Collection[str], max_sampled_queries: int
) -> list[Query]:
    """Build the queries of one page, using NumPy's global random state.

    Args:
        label: The page's label, in pixels of the normalized page.
        keys: The model's top-level keys.
        modes: The subset of ``MODES`` that is trained.
        max_sampled_queries: The maximum number of questions to sample, and also of lines.

    Returns:
        The record query, followed by those of the keys, the questions and the lines.
    """
    if label.fields is None:
        queries = [Query([RECORD_TOKEN], None, None)]
    else:
        queries = _build_field_queries(label, keys, modes)
    max_question_count = max_sampled_queries if 'question' in modes else 0
    for index in np.random.permutation(len(label.questions))[:max_question_count]:
        question = label.questions[index]
        boxes = question.boxes or (None if question.answers else _get_absent_region(label))
        answer = to_tokens(question.answers[0]) if question.answers else []
        queries.append(Query(make_text_prompt(ASK_TOKEN, question.text), boxes, answer))
    if 'spotting' in modes:
        queries += _sample_line_queries(label.lines, max_sampled_queries)
    return queries


def compute_character_windows(query: Query) -> np.ndarray:
    """Estimate the box of each target token, assuming evenly spaced characters.

    Args:
        query: A query with target text.

    Returns:
        ``(x1, y1, x2, y2)`` in pixels, shape ``(tokens + 1, 4)``. The rows of the end token, of
        tags and of characters at unknown positions are NaN.
    """
    if query.parts:
        tag_window = np.full((1, 4), np.nan, np.float32)
        part_windows = [
            np.vstack([tag_window, compute_character_windows(part)]) for part in query.parts
        ]
        return np.vstack([*part_windows, tag_window])
    text = query.text or []
    windows = np.full((len(text) + 1, 4), np.nan, np.float32)
    if not (query.boxes and text) or max(map(len, text)) != 1:
        return windows
    boxes = np.array(query.boxes)
    widths = boxes[:, 2] - boxes[:, 0] + 1e-3
    # Offsets are measured along the concatenated boxes.
    end_offsets = widths.cumsum()
    pitch = widths.sum() / len(text)
    offsets = (np.arange(len(text)) + 0.5) * pitch
    box_indices = np.searchsorted(end_offsets, offsets)
    _, y1, x2, y2 = boxes[box_indices].T
    x = x2 - (end_offsets[box_indices] - offsets)
    margin = pitch + 0.04 * end_offsets[-1]
    # A smaller pitch indicates one box around several lines.
    if pitch > 0.2 * (boxes[:, 3] - boxes[:, 1]).min():
        windows[:-1] = np.stack([x - margin, y1, x + margin, y2], 1)
    return windows
