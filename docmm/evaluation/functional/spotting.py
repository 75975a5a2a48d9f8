"""Detection and end-to-end H-mean, by the protocols of the Robust Reading competitions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from docmm.io.text_files import read_text
from docmm.structures import Word
from docmm.structures.word import to_shapes

from .aggregation import compute_f1

RULES = ('end-to-end', 'word-spotting')
_SPECIAL_CHARACTERS = '!?.:,*"()·[]/\''


class _MatchCounts(NamedTuple):
    """The words of one image that are not ignored, and their matches."""

    pred_count: int
    gt_count: int
    detection_match_count: int
    text_match_count: int


@lru_cache(1)
def _read_lexicon_file(path: Path) -> list[str]:
    return read_text(path).upper().split()


def read_lexicon(path: Path, image_path: str) -> list[str]:
    """Read the lexicon of an image.

    Args:
        path: A text file of words, or a directory with ``STEM.txt`` or ``voc_STEM.txt`` for each
            image.
        image_path: The image's path, which determines ``STEM``.

    Returns:
        The words, in upper case.

    Raises:
        InputError: The file is not UTF-8.
    """
    if path.is_dir():
        name = f'{Path(image_path).stem}.txt'
        path /= name if (path / name).exists() else f'voc_{name}'
    return _read_lexicon_file(path)


def _normalize_for_word_spotting(text: str) -> str:
    """Return ``text`` as the word-spotting rule compares it, or ``''`` if the rule ignores it."""
    text = re.sub("'[sS]$", '', text).strip('-')
    text = text.translate(dict.fromkeys(map(ord, _SPECIAL_CHARACTERS), ' ')).strip()
    return text if len(text) >= 3 and text.replace('-', '').isalpha() else ''


def _is_text_match(pred_text: str, gt_text: str, rule: str) -> bool:
    """Compare texts. Under ``end-to-end``, a special character at either end is optional."""
    if rule != 'end-to-end':
        return pred_text == gt_text
    length = len(gt_text)
    starts = (0, 1) if gt_text[0] in _SPECIAL_CHARACTERS else (0,)
    ends = (length, length - 1) if gt_text[-1] in _SPECIAL_CHARACTERS else (length,)
    return any(pred_text == gt_text[start:end] for start in starts for end in ends)


def _compute_intersections(
    gt_shapes: np.ndarray, pred_shapes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sorted index pairs of shapes whose bounds overlap, and their intersection area."""
    index_pairs = shapely.STRtree(pred_shapes).query(gt_shapes)
    gt_indices, pred_indices = index_pairs[:, np.lexsort(index_pairs[::-1])]
    intersections = shapely.intersection(gt_shapes[gt_indices], pred_shapes[pred_indices])
    return gt_indices, pred_indices, shapely.area(intersections)


def _match_words(pred_words: Sequence[Word], gt_words: Sequence[Word], rule: str) -> _MatchCounts:
    """Match words greedily, in order, at an IoU above 0.5."""
    pred_shapes = to_shapes(pred_words)
    gt_shapes = to_shapes(gt_words)
    gt_indices, pred_indices, intersections = _compute_intersections(gt_shapes, pred_shapes)
    pred_areas = shapely.area(pred_shapes)[pred_indices]
    unions = pred_areas + shapely.area(gt_shapes)[gt_indices] - intersections
    is_gt_ignored = np.array([not word.text for word in gt_words], bool)
    # A prediction is ignored if an ignored region covers more than half of it.
    is_covered = is_gt_ignored[gt_indices] & (intersections > pred_areas / 2)
    used_pred_indices = set(pred_indices[is_covered].tolist())
    pred_count = len(pred_words) - len(used_pred_indices)
    is_candidate = ~is_gt_ignored[gt_indices] & (intersections > unions / 2)
    candidates = np.stack([gt_indices, pred_indices], 1)[is_candidate].tolist()
    matched_gt_indices = set()
    text_match_count = 0
    for gt_index, pred_index in candidates:
        if gt_index not in matched_gt_indices and pred_index not in used_pred_indices:
            matched_gt_indices.add(gt_index)
            used_pred_indices.add(pred_index)
            pred_text = pred_words[pred_index].text.upper()
            text_match_count += _is_text_match(pred_text, gt_words[gt_index].text.upper(), rule)
    gt_count = int((~is_gt_ignored).sum())
    return _MatchCounts(pred_count, gt_count, len(matched_gt_indices), text_match_count)


def _apply_lexicon(words: Sequence[Word], lexicon: Sequence[str]) -> list[Word]:
    corrected_words = []
    for word in words:
        nearest = process.extractOne(
            word.text.upper(), lexicon, scorer=Levenshtein.distance, score_cutoff=1
        )
        if nearest:
            corrected_words.append(replace(word, text=nearest[0]))
    return corrected_words


def count_words(
    pred_words: Sequence[Word],
    gt_words: Sequence[Word],
    rule: str = RULES[0],
    lexicon: Sequence[str] = (),
) -> list[int]:
    """Count the words and matches of one image.

    Args:
        pred_words: The predictions.
        gt_words: The ground truth, in the same coordinates. A word without text is ignored.
        rule: One of ``RULES``.
        lexicon: Words in upper case. For the end-to-end counts, a predicted text is replaced by the
            nearest entry, or dropped if the edit distance is 2 or more.

    Returns:
        The numbers of predictions, ground-truth words and matches for detection, followed by the
        same three for end-to-end recognition.
    """
    detection = _match_words(pred_words, gt_words, rule)
    if lexicon:
        pred_words = _apply_lexicon(pred_words, lexicon)
    if rule == 'word-spotting':
        gt_words = [
            replace(word, text=_normalize_for_word_spotting(word.text)) for word in gt_words
        ]
    end_to_end = _match_words(pred_words, gt_words, rule)
    return [
        detection.pred_count,
        detection.gt_count,
        detection.detection_match_count,
        end_to_end.pred_count,
        end_to_end.gt_count,
        end_to_end.text_match_count,
    ]


def summarize_words(image_counts: Sequence[Sequence[int]]) -> dict[str, float]:
    """Compute micro-averaged scores.

    Args:
        image_counts: The result of :func:`count_words` for each image.

    Returns:
        ``precision``, ``recall`` and ``hmean``, each with the prefixes ``detection_`` and ``e2e_``.
    """
    totals = np.reshape(image_counts, (-1, 2, 3)).sum(0).tolist()
    scores = {}
    for name, (pred_count, gt_count, match_count) in zip(('detection', 'e2e'), totals, strict=True):
        scores[f'{name}_precision'] = match_count / max(pred_count, 1)
        scores[f'{name}_recall'] = match_count / max(gt_count, 1)
        scores[f'{name}_hmean'] = compute_f1(match_count, pred_count, gt_count)
    return scores
