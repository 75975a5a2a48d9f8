"""Drawing primitives. Each takes a uint8 RGB image, and returns a new one."""

import itertools
import textwrap
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from docmm.imaging.text_rendering import TextRenderer, list_font_families
from docmm.structures import Box, Cell, Table, Word

type Color = tuple[int, int, int]

HEADER_COLOR = (230, 120, 0)
BODY_COLOR = (0, 110, 230)
MERGED_COLOR = (170, 40, 200)
BLANK_COLOR = (140, 140, 140)
_BACKGROUND_VALUE = 235


def _get_line_width(image: np.ndarray) -> int:
    return 1 + max(image.shape) // 1400


def _draw_label(image: np.ndarray, text: str, position: tuple[int, int]) -> None:
    cv2.putText(image, text, position, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)


def draw_boxes(image: np.ndarray, boxes: Iterable[Sequence[float]], color: Color) -> np.ndarray:
    """Outline and tint boxes.

    Args:
        image: The page.
        boxes: ``(x1, y1, x2, y2)`` in its pixels.
        color: RGB.

    Returns:
        The annotated page.
    """
    corners = np.rint(np.reshape(list(boxes), (-1, 2, 2))).astype(int).tolist()
    filled = image.copy()
    for top_left, bottom_right in corners:
        cv2.rectangle(filled, top_left, bottom_right, color, cv2.FILLED)
    result = cv2.addWeighted(filled, 0.12, image, 0.88, 0)
    for top_left, bottom_right in corners:
        cv2.rectangle(result, top_left, bottom_right, color, _get_line_width(image))
    return result


def _get_cell_color(cell: Cell) -> Color:
    if cell.header:
        return HEADER_COLOR
    return MERGED_COLOR if cell.rowspan * cell.colspan > 1 else BODY_COLOR


def draw_table(image: np.ndarray, table: Table) -> np.ndarray:
    """Draw header cells in orange, other merged cells in purple, and the rest in blue.

    Args:
        image: The page.
        table: A table in its pixels.

    Returns:
        The annotated page.
    """
    for color in (BODY_COLOR, MERGED_COLOR, HEADER_COLOR):
        boxes = [cell.bbox for cell in table.cells if cell.bbox and _get_cell_color(cell) == color]
        image = draw_boxes(image, boxes, color)
    return image


def draw_words(image: np.ndarray, words: Iterable[Word]) -> np.ndarray:
    """Draw word polygons on a page, and their texts at the same positions beside it.

    Args:
        image: The page.
        words: Words in its pixels. One with no text is an ignored region, drawn in gray.

    Returns:
        An image of twice the page's width.
    """
    outlines = image.copy()
    texts = Image.new('RGB', image.shape[1::-1], 'white')
    canvas = ImageDraw.Draw(texts)
    font = list_font_families(system_fonts=False)[0].regular
    for word in words:
        points = np.rint(np.reshape(word.polygon, (-1, 2))).astype(np.int32)
        cv2.polylines(
            outlines,
            [points],
            True,
            BODY_COLOR if word.text else BLANK_COLOR,
            _get_line_width(image),
        )
        x1, y1, x2, y2 = word.bbox
        max_size = (
            10 * max(x2 - x1, y2 - y1) / (TextRenderer(font, 10).measure_width(word.text) + 1)
        )
        renderer = TextRenderer(font, int(np.clip(min(0.8 * (y2 - y1), max_size), 6, 200)))
        position = (x1, (y1 + y2 - renderer.compute_height(1)) / 2)
        renderer.draw(canvas, [' '.join(word.text.split())], position)
    return np.hstack([outlines, np.asarray(texts)])


def draw_fields(image: np.ndarray, regions: Sequence[tuple[str, Box]]) -> np.ndarray:
    """Draw regions on a page, and their captions beside it. Captions of one row share a line.

    Args:
        image: The page.
        regions: Each caption, with its box in pixels of the page.

    Returns:
        An image of twice the page's width.
    """
    lines: list[Word] = []
    for text, (_, y1, _, y2) in sorted(regions, key=lambda region: region[1][1]):
        bottom = min(y2, y1 + 30)
        if lines and (y1 + bottom) / 2 < lines[-1].bbox[3]:
            lines[-1] = Word.from_box(lines[-1].bbox, f'{lines[-1].text}; {text}')
        else:
            lines.append(Word.from_box((0, y1, image.shape[1], bottom), text))
    captions = draw_words(image, lines)[:, image.shape[1] :]
    return np.hstack([draw_boxes(image, [box for _, box in regions], HEADER_COLOR), captions])


def draw_map(image: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Overlay a heat map.

    Args:
        image: The page.
        values: In ``[0, 1]``, shape ``(height, width)``.

    Returns:
        The blended image.
    """
    heat_map = cv2.applyColorMap((values.clip(0, 1) * 255).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    return cv2.addWeighted(cv2.cvtColor(heat_map, cv2.COLOR_BGR2RGB), 0.6, image, 0.4, 0)


def draw_panels(images: Iterable[tuple[str, np.ndarray]], columns: int = 2) -> np.ndarray:
    """Arrange images in a grid.

    Args:
        images: Each title with its image. The images have one size.
        columns: The maximum column count.

    Returns:
        The grid as one image.
    """
    panels = []
    for title, image in images:
        panel = np.pad(image, ((24, 4), (4, 4), (0, 0)), constant_values=_BACKGROUND_VALUE)
        _draw_label(panel, title, (6, 17))
        panels.append(panel)
    columns = min(columns, len(panels))
    panels += [np.full_like(panels[0], _BACKGROUND_VALUE)] * (-len(panels) % columns)
    return np.vstack([np.hstack(row) for row in itertools.batched(panels, columns)])


def add_captions(image: np.ndarray, captions: Iterable[str]) -> np.ndarray:
    """Append text below an image.

    Args:
        image: The image.
        captions: Paragraphs, which are wrapped.

    Returns:
        The padded image with the text.
    """
    lines = [line for caption in captions for line in textwrap.wrap(caption, 90)]
    padding = ((0, 22 * len(lines) + 8), (0, max(900 - image.shape[1], 0)), (0, 0))
    result = np.pad(image, padding, constant_values=_BACKGROUND_VALUE)
    for number, line in enumerate(lines, 1):
        _draw_label(result, line, (6, len(image) + 22 * number))
    return result
