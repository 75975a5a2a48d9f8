"""Text line segmentation in a table image, with ruling lines and cell shading removed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from docmm.imaging import affine
from docmm.imaging.normalize import estimate_text_height, extract_foreground
from docmm.processing.text_recognizer import TextRecognizer
from docmm.processing.words.marks import classify_check_box, erase_leaders
from docmm.structures import Box, Table, Word
from docmm.structures.cell_text import find_nearest_boxes, group_lines
from docmm.structures.word import to_box

DEFAULT_TEXT_HEIGHT = 8.0
"""In pixels, for an image whose text height cannot be estimated."""

_MAX_TEXT_HEIGHT = 24  # Larger text is downscaled first; no recognizer benefits from more pixels.
_MIN_CONTRAST = 70  # between a stroke and its local background, out of 255
_OUTWARD_SIGNS = np.array([-1, -1, 1, 1])


@dataclass
class TextLine:
    """The crop of one line of text.

    Attributes:
        image: Dark text on white, uint8 grayscale.
        bbox: In pixels of the table image.
        symbol: The dash or the check box, if the cell contains only that. Recognizers often misread
            these.
    """

    image: np.ndarray
    bbox: Box
    symbol: str = ''


def _make_kernel(height: float, width: float) -> np.ndarray:
    return np.ones((int(height) | 1, int(width) | 1), np.uint8)


def _extract_strokes(
    foreground: np.ndarray, cell_boxes: np.ndarray, text_height: float
) -> np.ndarray:
    """Compute each pixel's contrast with its background, for cells with dark or light text."""
    kernel = _make_kernel(1.5 * text_height, 1.5 * text_height)
    strokes = cv2.morphologyEx(foreground, cv2.MORPH_TOPHAT, kernel)
    inverted_strokes = None
    # Shading may extend beyond the table's box, so border cells also set the polarity there.
    table_box = np.concatenate([cell_boxes[:, :2].min(0), cell_boxes[:, 2:].max(0)])
    expanded_boxes = cell_boxes + (cell_boxes == table_box) * 2 * text_height * _OUTWARD_SIGNS
    box_pairs = np.stack([cell_boxes, expanded_boxes], 1).round().astype(int).clip(0)
    for (x1, y1, x2, y2), expanded_box in box_pairs.tolist():
        cell = foreground[y1:y2, x1:x2]
        if not cell.size or cell.mean() <= 80:
            continue
        background = np.median(cell)
        if background <= 255 - background - 40:
            continue
        if inverted_strokes is None:
            inverted_strokes = cv2.morphologyEx(foreground, cv2.MORPH_BLACKHAT, kernel)
        # Text on mid-gray can have either polarity: choose the one with thin strokes.
        inverted_response = inverted_strokes[y1:y2, x1:x2][cell < background - _MIN_CONTRAST].sum()
        response = strokes[y1:y2, x1:x2][cell > background + _MIN_CONTRAST].sum()
        if inverted_response > response:
            x1, y1, x2, y2 = expanded_box
            strokes[y1:y2, x1:x2] = inverted_strokes[y1:y2, x1:x2]
    return strokes


def _erase_ruling_lines(strokes: np.ndarray, text_height: float) -> np.ndarray:
    """Erase long straight strokes in place, and return the mask of the vertical ones."""
    horizontal_lines = cv2.morphologyEx(strokes, cv2.MORPH_OPEN, _make_kernel(1, 7 * text_height))
    vertical_lines = cv2.morphologyEx(strokes, cv2.MORPH_OPEN, _make_kernel(3 * text_height, 1))
    lines = np.maximum(horizontal_lines, vertical_lines)
    is_erased = (lines > _MIN_CONTRAST // 2) & (lines > strokes // 2)
    strokes[is_erased] = 0
    # A line that is not exactly straight leaves fragments, which lie almost entirely next to it.
    kernel_size = 3 + 2 * int(text_height / 10)
    line_mask = (is_erased & (lines > _MIN_CONTRAST)).astype(np.uint8)
    is_near_line = cv2.dilate(line_mask, _make_kernel(kernel_size, kernel_size)) > 0
    mask = strokes > _MIN_CONTRAST
    if (mask & is_near_line).any():
        label_count, label_image = cv2.connectedComponents(mask.view(np.uint8))
        indices = np.flatnonzero(mask)
        labels = np.asarray(label_image, np.int32).flat[indices]
        near_line_areas = np.bincount(labels[is_near_line.flat[indices]], minlength=label_count)
        is_fragment = near_line_areas > 0.8 * np.bincount(labels, minlength=label_count)
        strokes.flat[indices[is_fragment[labels]]] = 0
    return vertical_lines > _MIN_CONTRAST // 2


def _split_touching_lines(mask: np.ndarray, top: int, text_height: float) -> list[tuple[int, int]]:
    """Return the y range of each line in a component, where descenders touch the next line."""
    if len(mask) < 2.3 * text_height:
        return [(top, top + len(mask))]
    margin = int(0.9 * text_height)
    profile = mask.sum(1)
    split_y = margin + int(profile[margin:-margin].argmin())
    if profile[split_y] > 0.35 * profile.mean():  # one line in a large font
        return [(top, top + len(mask))]
    upper_ranges = _split_touching_lines(mask[:split_y], top, text_height)
    return upper_ranges + _split_touching_lines(mask[split_y:], top + split_y, text_height)


def _find_word_boxes(
    mask: np.ndarray, vertical_line_mask: np.ndarray, text_height: float
) -> np.ndarray:
    """Return the boxes of the groups of components that are closer than a word space."""
    kernel = _make_kernel(1, 0.5 * text_height + 1)
    closed_mask = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, kernel)
    closed_mask[vertical_line_mask] = 0
    _, labels, stats, _ = cv2.connectedComponentsWithStatsWithAlgorithm(
        closed_mask, 8, cv2.CV_32S, cv2.CCL_BBDT
    )
    boxes = []
    for label, (x, y, width, height, _) in enumerate(stats[1:].tolist(), 1):
        component = labels[y : y + height, x : x + width] == label
        for top, bottom in _split_touching_lines(component, y, text_height):
            columns = np.flatnonzero(component[top - y : bottom - y].any(0))
            if len(columns):
                boxes.append((x + columns[0], top, x + columns[-1] + 1, bottom))
    return np.array(boxes, float).reshape(-1, 4)


def _crop_line(strokes: np.ndarray, box: np.ndarray, text_height: float) -> np.ndarray:
    x1, y1, x2, y2 = box.astype(int).tolist()
    crop = strokes[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1]
    # A dash is padded to the line height, or the recognizer would upscale it to a bar.
    padding_y = round(max(0.1 * text_height - 0.7, (1.25 * text_height - len(crop)) / 2, 0))
    padding_x = round(0.3 * text_height)
    crop = cv2.convertScaleAbs(crop, alpha=255 / max(int(crop.max()), 128))
    return 255 - np.pad(crop, ((padding_y, padding_y), (padding_x, padding_x)))


def _classify_dash(word_boxes: np.ndarray, text_height: float) -> str:
    """Return the dash character that the boxes consist of, or an empty string."""
    width, height = word_boxes[0, 2:] - word_boxes[0, :2]
    if len(word_boxes) > 1 or height > 0.32 * text_height or width < 1.5 * height:
        return ''
    max_hyphen_width = 0.42 * text_height + 1.4  # Blur adds about a pixel at any text height.
    if width < max_hyphen_width:
        return '-'
    return '–' if width < 1.15 * text_height else '—'


def _group_by_cell(word_boxes: np.ndarray, cell_boxes: np.ndarray) -> list[np.ndarray]:
    groups = defaultdict(list)
    for box, cell_index in zip(word_boxes, find_nearest_boxes(word_boxes, cell_boxes), strict=True):
        groups[cell_index].append(box)
    return [np.array(groups[cell_index]) for cell_index in sorted(groups)]


def _group_by_spacing(word_boxes: np.ndarray, text_height: float) -> list[np.ndarray]:
    """Group boxes into lines, and split each line at the gaps wider than ``text_height``."""
    groups = []
    for indices in group_lines(word_boxes, 0.5 * text_height):
        line_boxes = word_boxes[indices]
        gaps = line_boxes[1:, 0] - np.maximum.accumulate(line_boxes[:-1, 2])
        groups += np.split(line_boxes, np.flatnonzero(gaps > text_height) + 1)
    return groups


def is_vertical_text(foreground: np.ndarray, text_height: float) -> bool | None:
    """Test whether the text lines of an image are vertical.

    Characters are closer along a line than between lines, so a morphological closing along the
    line direction leaves fewer connected components.

    Args:
        foreground: Light text on black, uint8 grayscale.
        text_height: In pixels.

    Returns:
        The result, or None if the direction is ambiguous, as with single digits.
    """
    kernel = _make_kernel(1.5 * text_height, 1.5 * text_height)
    strokes = cv2.morphologyEx(foreground, cv2.MORPH_TOPHAT, kernel)
    _erase_ruling_lines(strokes, text_height)
    mask = (strokes > _MIN_CONTRAST).astype(np.uint8)
    max_gap = 0.4 * text_height + 1
    horizontal_count, vertical_count = (
        cv2.connectedComponents(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, kernel))[0]
        for kernel in (_make_kernel(1, max_gap), _make_kernel(max_gap, 1))
    )
    if 0.75 < horizontal_count / vertical_count < 1 / 0.75:
        return None
    return vertical_count < horizontal_count


def find_lines(
    image: np.ndarray, table: Table | None, excluded_boxes: Sequence[Box] = ()
) -> list[TextLine]:
    """Segment the text of a table into lines.

    Words are detected in the whole table and then each is assigned to one cell, so an inaccurate
    cell boundary never splits a word.

    Args:
        image: RGB or grayscale, uint8.
        table: The structure, in pixels of ``image``. If None, the whole image is segmented, and
            lines are split at horizontal gaps wider than the text height.
        excluded_boxes: The boxes of words whose text is already known, in pixels of ``image``.

    Returns:
        The lines, in cell order and from top to bottom in each cell.
    """
    table_box = (0, 0, image.shape[1], image.shape[0]) if table is None else table.bbox
    if table_box is None:
        return []
    foreground = extract_foreground(image)
    matrix = affine.make_scale_matrix(1, 1)
    text_height = estimate_text_height(foreground) or DEFAULT_TEXT_HEIGHT
    if text_height > _MAX_TEXT_HEIGHT:
        scale = _MAX_TEXT_HEIGHT / text_height
        foreground, matrix = affine.resize_image(foreground, scale, scale)
        text_height = _MAX_TEXT_HEIGHT
    original_boxes = [table_box] if table is None else [cell.bbox for cell in table.cells]
    cell_boxes = affine.map_boxes(np.array(original_boxes), matrix)
    strokes = _extract_strokes(foreground, cell_boxes, text_height)

    vertical_line_mask = _erase_ruling_lines(strokes, text_height)
    margins = 0.2 * text_height * _OUTWARD_SIGNS
    erased_boxes = affine.map_boxes(np.array(excluded_boxes), matrix) + margins
    for x1, y1, x2, y2 in erased_boxes.round().astype(int).clip(0).tolist():
        strokes[y1:y2, x1:x2] = 0
    left, top, right, bottom = affine.map_boxes(np.array(table_box), matrix)[0]
    table_region = strokes[max(int(top), 0) : int(bottom) + 1, max(int(left), 0) : int(right) + 1]
    if table_region.max(initial=0) <= _MIN_CONTRAST:  # typical with a text layer
        return []
    erase_leaders(strokes, strokes > _MIN_CONTRAST, text_height)
    boxes = _find_word_boxes(strokes > _MIN_CONTRAST, vertical_line_mask, text_height)

    center_y = (boxes[:, 1] + boxes[:, 3]) / 2
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    overlaps_x = (boxes[:, 2] > left) & (boxes[:, 0] < right)
    is_inside = overlaps_x & (center_y > top) & (center_y < bottom)
    is_dotted_line = (heights < 0.35 * text_height) & (widths > 3 * text_height)
    # A vertical separator that is too short to be erased as a ruling line.
    is_separator = (widths < 0.3 * text_height) & (heights > 1.4 * text_height)
    boxes = boxes[is_inside & ~is_dotted_line & ~is_separator]
    if table is None:
        groups = _group_by_spacing(boxes, text_height)
    else:
        groups = _group_by_cell(boxes, cell_boxes)

    inverse_matrix = affine.invert_matrix(matrix)
    lines = []
    for word_boxes in groups:
        for indices in group_lines(word_boxes, 0.5 * text_height):
            line_boxes = word_boxes[indices]
            max_width, max_height = (line_boxes[:, 2:] - line_boxes[:, :2]).max(0)
            # A flat component above or below text is the residue of a ruling line.
            is_only_line = len(indices) == len(word_boxes)
            if max_height > 0.35 * text_height or (max_width > 0.25 * text_height and is_only_line):
                box = np.concatenate([line_boxes[:, :2].min(0), line_boxes[:, 2:].max(0)])
                crop = _crop_line(strokes, box, text_height)
                bbox = to_box(affine.map_boxes(box, inverse_matrix)[0])
                symbol = _classify_dash(word_boxes, text_height)
                if not symbol and len(word_boxes) == 1:
                    x1, y1, x2, y2 = box.astype(int).tolist()
                    symbol = classify_check_box(strokes[y1:y2, x1:x2] > _MIN_CONTRAST, text_height)
                lines.append(TextLine(crop, bbox, symbol))
    return lines


def recognize_lines(lines: list[TextLine], recognizer: TextRecognizer) -> list[Word]:
    """Recognize the text of lines.

    Args:
        lines: From :func:`find_lines`.
        recognizer: Called once, with every line that is not a symbol.

    Returns:
        One word for each line. A symbol, classified only by its shape, has a score of 0.5.
    """
    results = iter(recognizer([line.image for line in lines if not line.symbol]))
    words = []
    for line in lines:
        text, score = (line.symbol, 0.5) if line.symbol else next(results)
        word = Word.from_box(line.bbox, text.replace('\u2212', '-'), score)
        words.append(replace(word, source='ocr'))
    return words
