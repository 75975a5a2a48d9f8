"""Word segmentation of a text line image whose transcription is known."""

import cv2
import numpy as np

from .normalize import extract_foreground


def find_word_spans(line: np.ndarray, texts: list[str]) -> list[tuple[int, int]] | None:
    """Split a line at its widest gaps.

    Args:
        line: An RGB or grayscale image of one line.
        texts: Its words, from left to right.

    Returns:
        Each word's start and stop column. None if the spaces are not clearly the widest gaps, or
        if a word's width does not match its character count.
    """
    if min(line.shape[:2]) < 4:
        return None
    height = len(line)
    mask = cv2.threshold(extract_foreground(line), 0, 1, cv2.THRESH_OTSU)[1]
    columns = np.flatnonzero(mask[height // 6 : height - height // 8].any(0))
    gaps = np.diff(columns) - 1
    space_count = len(texts) - 1
    order = np.argsort(-gaps, kind='stable')
    if len(order) <= space_count or not len(columns):
        return None
    pitch = (np.ptp(columns) + 1) / len(' '.join(texts))
    max_character_gap = gaps[order[space_count]]
    if max_character_gap > 1.05 * pitch:
        return None
    if space_count and gaps[order[space_count - 1]] < 1.15 * max_character_gap + 1:
        return None
    cuts = np.sort(order[:space_count])
    starts = columns[[0, *(cuts + 1)]]
    stops = columns[[*cuts, -1]] + 1
    expected_widths = pitch * np.array([len(text) for text in texts])
    if (np.abs(stops - starts - expected_widths) > 0.3 * expected_widths + 0.7 * pitch).any():
        return None
    return list(zip(starts.tolist(), stops.tolist(), strict=True))
