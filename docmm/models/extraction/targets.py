"""Collates the training queries of a batch of pages into padded arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from docmm.models.task_modules.vocabulary import Vocabulary
from docmm.processing.extraction.queries import Query, compute_character_windows
from docmm.processing.extraction.query_localization import pad_prompts
from docmm.runtime.beam_search import END
from docmm.structures.word import Box


def _stack_padded(arrays: Sequence[Any], fill_value: float = 0) -> np.ndarray:
    """Stack arrays of equal rank, padding each axis to the maximum length and to at least 1."""
    arrays = list(map(np.asarray, arrays))
    shape = np.max([array.shape for array in arrays], 0).clip(1)
    stacked = np.full((len(arrays), *shape), fill_value, arrays[0].dtype)
    for destination, array in zip(stacked, arrays, strict=True):
        destination[tuple(map(slice, array.shape))] = array
    return stacked


def pad_regions(pages: Sequence[Sequence[Sequence[Box]]]) -> np.ndarray:
    """Stack regions, padding them with boxes of zero area.

    Args:
        pages: For each page its regions, and for each region its boxes.

    Returns:
        float32 of shape ``(pages, regions, boxes, 4)``.
    """
    page_arrays = [
        _stack_padded([np.array(boxes, np.float32).reshape(-1, 4) for boxes in regions or [()]])
        for regions in pages
    ]
    return _stack_padded(page_arrays)


def _pack_sequences(
    queries: Sequence[Query], vocabulary: Vocabulary
) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate a page's target texts into its ``sequences`` and ``windows`` arrays."""
    sequences = [np.zeros((0, 4), np.int64)]
    windows = [np.zeros((0, 4), np.float32)]
    for query_index, query in enumerate(queries):
        if query.text is not None:
            token_ids = vocabulary.encode(query.text)
            length = len(token_ids) + 1
            columns = [query_index] * length, range(length), [END, *token_ids], [*token_ids, END]
            sequences.append(np.array(columns, np.int64).T)
            windows.append(compute_character_windows(query))
    return np.concatenate(sequences), np.concatenate(windows)


def build_query_arrays(
    pages: Sequence[Sequence[Query]], vocabulary: Vocabulary, gt_mask_ratio: float
) -> dict[str, np.ndarray]:
    """Collate the queries of a batch, using NumPy's global random state.

    Args:
        pages: The queries of each page.
        vocabulary: Encodes the prompts and texts.
        gt_mask_ratio: The probability that a prompted query is decoded with its ground-truth mask.

    Returns:
        Arrays by name, with coordinates in pixels of the normalized page:

        - ``prompts``: token IDs, shape ``(pages, queries, length)``.
        - ``boxes``: shape ``(pages, queries, boxes, 4)``.
        - ``has_prompt``, ``has_mask_target``, ``has_text`` and ``use_gt_mask``: shape
          ``(pages, queries)``.
        - ``sequences``: each text token's query index, position, input ID and target ID, padded
          with -1 to shape ``(pages, tokens, 4)``.
        - ``windows``: each text token's box or NaN, shape ``(pages, tokens, 4)``.
        - ``last_positions``: the center of the preceding window, shape ``(pages, tokens, 2)``.
    """

    def evaluate_predicate(predicate: Callable[[Query], bool]) -> np.ndarray:
        return _stack_padded([[predicate(query) for query in queries] for queries in pages])

    packed_pages = [_pack_sequences(queries, vocabulary) for queries in pages]
    sequences, page_windows = zip(*packed_pages, strict=True)
    windows = _stack_padded(page_windows, np.nan)
    has_prompt = evaluate_predicate(lambda query: bool(query.prompt))
    has_boxes = evaluate_predicate(lambda query: bool(query.boxes))
    is_sampled = np.random.random(has_prompt.shape) < gt_mask_ratio
    # A query without a prompt gets a placeholder, whose outputs are unused.
    prompts = [
        pad_prompts([query.prompt or ['<unk>'] for query in queries], vocabulary.ids)
        for queries in pages
    ]
    return {
        'prompts': _stack_padded(prompts),
        'boxes': pad_regions([[query.boxes or () for query in queries] for queries in pages]),
        'has_prompt': has_prompt,
        'has_mask_target': has_prompt & evaluate_predicate(lambda query: query.boxes is not None),
        'has_text': evaluate_predicate(lambda query: query.text is not None),
        'use_gt_mask': (has_boxes & is_sampled) | ~has_prompt,
        'sequences': _stack_padded(sequences, -1),
        'windows': windows,
        # The window of an end token is NaN, so the first token of each text gets NaN here.
        'last_positions': np.roll(windows[..., :2] + windows[..., 2:], 1, 1) / 2,
    }
