"""Selection of the glyphs that a rendered PDF page shows.

A glyph is visible if the page differs at its position when rendered with and without the text.
That one test covers colors, transparency, clipping, optional content and anything drawn on top.
"""

from collections import defaultdict
from dataclasses import fields

import cv2
import numpy as np

from docmm.structures.word import UNMAPPED

from .pdf_glyphs import INFERRED_SPACE, Glyphs, read_glyphs
from .pdf_objects import PageRenderer

_MIN_CONTRAST = 14  # out of 255
_MIN_CONTRAST_ON_DARK = 32  # A redaction bar may be slightly translucent.
_MAX_DARK_LEVEL = 40
_MIN_INK_FRACTION = 0.06  # of a glyph's box
_PROBE_FONT_SIZE = 13  # The median font size in pixels at which visibility is tested.
_MAX_LAYER_COUNT = 8
_MAX_STACKED_GLYPHS = 16  # Keeps the number of overlapping pairs linear in the glyph count.


def find_overlapping_pairs(boxes: np.ndarray) -> np.ndarray:
    """Find the boxes whose central parts intersect.

    Args:
        boxes: ``(x1, y1, x2, y2)`` in pixels, shape ``(n, 4)``.

    Returns:
        Index pairs in ascending order, the smaller index first, shape ``(m, 2)``.
    """
    import shapely

    margins = (boxes[:, 2:] - boxes[:, :2]) * 0.15
    shapes = shapely.box(*(boxes[:, :2] + margins).T, *(boxes[:, 2:] - margins).T)
    keys = (boxes[:, :2] // 3) @ (1, 1e6)
    order = np.argsort(keys, kind='stable')
    ranks = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    indexed = order[ranks < _MAX_STACKED_GLYPHS]
    later, earlier = shapely.STRtree(shapes[indexed]).query(shapes)
    pairs = np.stack([indexed[earlier], later], 1)
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    return pairs[np.lexsort(pairs.T[::-1])]


def _assign_layers(glyphs: Glyphs, pairs: np.ndarray) -> list[list[int]]:
    """Partition the text objects that overlap another into groups without overlaps."""
    neighbors = defaultdict(set)
    for first, second in glyphs.objects[pairs[~glyphs.is_invisible[pairs].any(1)]].tolist():
        if first != second:
            neighbors[first].add(second)
            neighbors[second].add(first)
    layers: list[set[int]] = [set() for _ in range(_MAX_LAYER_COUNT)]
    for address, others in neighbors.items():
        next((layer for layer in layers if layer.isdisjoint(others)), layers[-1]).add(address)
    return [list(layer) for layer in layers if layer]


def _compute_region(boxes: np.ndarray, size: tuple[int, int]) -> list[int]:
    """Return a non-empty integer region of the page that contains ``boxes``."""
    start = np.clip(boxes[:, :2].min(0) - 2, 0, np.subtract(size, 1))
    return (
        np.concatenate([start, np.clip(boxes[:, 2:].max(0) + 3, start + 1, size)])
        .astype(int)
        .tolist()
    )


def _compute_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return cv2.max(cv2.max(red, green), blue)


def _sum_boxes(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    integral = cv2.integral(image)
    x1, y1, x2, y2 = boxes.clip(0, image.shape[::-1] * 2).T
    return integral[y2, x2] - integral[y1, x2] - integral[y2, x1] + integral[y1, x1]


def _trim_descenders(glyphs: Glyphs) -> np.ndarray:
    """Return the glyph boxes, with those of axis-aligned descending letters cut at the baseline."""
    boxes = glyphs.boxes.copy()
    has_descender = glyphs.match_texts(lambda text: text in 'gjpqyJQ')
    baselines = np.tile(glyphs.origins, 2)
    downward = glyphs.directions[:, ::-1] * (-1, 1)
    is_bottom = np.hstack([downward < -0.999, downward > 0.999]) & has_descender[:, None]
    # A radical sign has the code of "p" in TeX's fonts, and hangs below the baseline.
    is_bottom &= np.abs(boxes - baselines) < 0.5 * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    boxes[is_bottom] = baselines[is_bottom]
    return boxes


def _split_boxes(glyphs: Glyphs) -> list[np.ndarray]:
    """Return the first and the last 40% of each glyph's box, along its baseline."""
    insets = 0.6 * (glyphs.boxes[:, 2:] - glyphs.boxes[:, :2]) * np.abs(glyphs.directions)
    return [
        glyphs.boxes - np.hstack([0 * insets, insets]),
        glyphs.boxes + np.hstack([insets, 0 * insets]),
    ]


def _measure_contrast(renderer: PageRenderer, glyphs: Glyphs, pairs: np.ndarray) -> np.ndarray:
    """Return the mean contrast of each glyph's foreground out of 255, or 0 if it is not visible."""
    scale = min(1.0, _PROBE_FONT_SIZE / float(np.median(glyphs.sizes)))
    scale = max(scale, 0.4)
    size = (max(round(renderer.size[0] * scale), 1), max(round(renderer.size[1] * scale), 1))
    boxes = np.stack([_trim_descenders(glyphs), *_split_boxes(glyphs)])
    boxes = (boxes * np.tile(np.divide(size, renderer.size), 2)).clip(-9, max(size) + 9)
    end_boxes = np.dstack([np.floor(boxes[1:, :, :2]), np.ceil(boxes[1:, :, 2:])]).astype(int)
    boxes = boxes[0]
    # Ascenders and descenders may protrude from a redaction bar, so only a letter's middle counts.
    # Punctuation is so small that hinting may move it out of its box.
    is_letter = glyphs.match_texts(lambda text: text.isalnum() or text == ' ')
    is_letter &= (boxes[:, 2:] - boxes[:, :2]).min(1) > 2
    is_letter &= glyphs.match_texts(lambda text: text < '\u2e80')  # CJK strokes may avoid it.
    insets = 0.2 * (boxes[:, 2:] - boxes[:, :2]) * np.abs(glyphs.directions[:, ::-1])
    insets = np.where(is_letter[:, None], insets, -0.7)
    boxes = np.rint(boxes + np.hstack([insets, -insets])).astype(int)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    min_counts = np.where(is_letter, _MIN_INK_FRACTION * areas, 0).clip(1)

    region = _compute_region(boxes, size)
    # Decoding images dominates the rendering time, and most are not near any text.
    distant_images = {
        address
        for address, (_, box) in renderer.images.items()
        if not ((glyphs.boxes[:, :2] < box[2:]) & (glyphs.boxes[:, 2:] > box[:2])).all(1).any()
    }
    background = renderer.render(size, region, distant_images.union(renderer.text_objects))
    contrasts = np.zeros(len(glyphs))
    is_partial = np.zeros(len(glyphs), bool)
    # Overlapping objects are rendered separately, so that none is credited with another's pixels.
    for layer in [None, *_assign_layers(glyphs, pairs)]:
        mask = np.ones(len(glyphs), bool) if layer is None else np.isin(glyphs.objects, layer)
        x1, y1, x2, y2 = layer_region = _compute_region(boxes[mask], size)
        excluded = () if layer is None else renderer.text_objects.keys() - layer
        layer_background = background[
            y1 - region[1] : y2 - region[1], x1 - region[0] : x2 - region[0]
        ]
        difference = _compute_difference(
            renderer.render(size, layer_region, distant_images.union(excluded)), layer_background
        )
        is_dark = cv2.inRange(layer_background, (0,) * 3, (_MAX_DARK_LEVEL,) * 3) > 0
        difference[is_dark & (difference < _MIN_CONTRAST_ON_DARK)] = 0
        local_boxes = boxes[mask] - (x1, y1, x1, y1)
        all_boxes = np.vstack([boxes[mask], *end_boxes[:, mask]]) - (x1, y1, x1, y1)
        foreground = (difference >= _MIN_CONTRAST).view(np.uint8)
        all_counts = _sum_boxes(foreground, all_boxes).reshape(3, -1)
        counts = all_counts[0]
        is_partial[mask] = all_counts[1:].min(0) == 0
        means = _sum_boxes(difference, local_boxes) / counts.clip(1)
        contrasts[mask] = np.where(counts >= min_counts[mask], means.clip(_MIN_CONTRAST), 0)
    # The edge of a letter that protrudes from the end of a redaction bar is not legible.
    is_hidden = contrasts == 0
    is_same_object = glyphs.objects[1:] == glyphs.objects[:-1]
    has_hidden_neighbor = np.append(is_hidden[1:] & is_same_object, False)
    has_hidden_neighbor[1:] |= is_hidden[:-1] & is_same_object
    contrasts[is_letter & is_partial & has_hidden_neighbor] = 0
    contrasts[glyphs.is_invisible] = 0
    return contrasts


def _find_overflow(renderer: PageRenderer, glyphs: Glyphs, is_visible: np.ndarray) -> np.ndarray:
    """Return the mask of clipped glyphs that continue visible text within their clipping path."""
    is_overflow = np.zeros(len(glyphs), bool)
    is_hidden = ~is_visible & ~glyphs.is_invisible
    clip_boxes = {
        key: renderer.get_clip_box(key) for key in set(glyphs.objects[is_hidden].tolist())
    }
    # Text that is hidden inside its clipping path is redacted, and so is the overflow of that path.
    redacted_clips = set()
    for index in np.flatnonzero(is_hidden & glyphs.match_texts(str.isalnum)).tolist():
        box = clip_boxes[glyphs.objects[index]]
        if box is not None and ((glyphs.boxes[index] - box) * (1, 1, -1, -1)).min() >= 0:
            redacted_clips.add(tuple(box))
    for step in (1, -1):
        anchors = np.flatnonzero(is_visible & np.roll(is_hidden, -step))
        for anchor in anchors.tolist():
            index = anchor + step
            while 0 <= index < len(glyphs) and is_hidden[index]:
                clip_box = clip_boxes[glyphs.objects[index]]
                if clip_box is None or tuple(clip_box) in redacted_clips:
                    break
                size = glyphs.sizes[anchor]
                margins = (glyphs.boxes[[index, anchor]] - clip_box) * (1, 1, -1, -1)
                gap, rise = glyphs.measure_offsets(index - step, index)
                is_same_line = gap < size and abs(rise) < 0.5 * size
                is_next_line = (  # of a cell that is too short for its text
                    0.5 * size < -rise * step < 1.7 * size
                    and clip_box[3] - clip_box[1] < 5 * size
                    and margins[0, ::2].min() > -1
                )
                is_clipped = margins[0].min() < 0 and margins[1].min() > -size
                if not (is_clipped and (is_same_line or is_next_line)):
                    break
                is_overflow[index] = True
                index += step
    return is_overflow


def _find_watermarks(renderer: PageRenderer, glyphs: Glyphs, contrasts: np.ndarray) -> np.ndarray:
    """Return the mask of text that is diagonal or large, and is not content."""
    is_shown = (contrasts > 0) | glyphs.is_invisible
    addresses, inverse = np.unique(glyphs.objects, return_inverse=True)
    object_contrasts = np.zeros(len(addresses))
    np.maximum.at(object_contrasts, inverse, contrasts)
    is_diagonal = np.abs(glyphs.directions).min(1) > 0.17  # by at least 10 degrees
    body_sizes = glyphs.sizes[is_shown & ~is_diagonal]
    # The body text of a scan without an OCR layer is assumed to be of a typical size.
    body_size = np.median(body_sizes) if len(body_sizes) > 20 else max(renderer.size) / 70
    is_large = glyphs.sizes > 2.4 * body_size
    is_watermark = is_diagonal & (is_large | (object_contrasts[inverse] < 75))
    for address in set(glyphs.objects[is_large | is_diagonal].tolist()):
        if renderer.is_artifact(address):
            is_watermark |= glyphs.objects == address
    # Unlike a heading, a horizontal watermark is drawn across other text.
    is_enlarged = glyphs.sizes > 1.5 * body_size
    is_faint = object_contrasts[inverse] < np.where(is_large, 185, 110)
    body_boxes = glyphs.boxes[is_shown & ~is_large & ~(is_enlarged & is_faint)]
    centers = (body_boxes[:, :2] + body_boxes[:, 2:]) / 2
    is_candidate = is_enlarged & is_faint & (contrasts > 0) & ~is_watermark
    for size in np.unique(glyphs.sizes[is_candidate].round()):
        mask = is_candidate & (glyphs.sizes.round() == size)
        if any(
            ((centers > box[:2]) & (centers < box[2:])).all(1).any() for box in glyphs.boxes[mask]
        ):
            is_watermark |= mask
    return is_watermark & (contrasts > 0)


def _erase_glyphs(renderer: PageRenderer, glyphs: Glyphs, pixels: np.ndarray) -> None:
    x1, y1, x2, y2 = region = _compute_region(glyphs.boxes, renderer.size)
    cleaned = renderer.render(renderer.size, region, set(glyphs.objects.tolist()))
    mask = _compute_difference(renderer.render(renderer.size, region), cleaned)
    is_changed = cv2.dilate(mask, np.ones((3, 3), np.uint8)) > 0
    pixels[y1:y2, x1:x2][is_changed] = cleaned[is_changed]


def _find_duplicates(glyphs: Glyphs, pairs: np.ndarray) -> np.ndarray:
    """Return the mask of glyphs that repeat an earlier glyph, or lie under a block character."""
    first, second = pairs.T
    distances = np.linalg.norm(glyphs.origins[first] - glyphs.origins[second], axis=1)
    is_repeated = (
        (glyphs.texts[first] == glyphs.texts[second])
        & (distances < np.minimum(0.2 * glyphs.sizes[first], 0.6 * glyphs.advances[first]))
        & (np.abs(glyphs.sizes[first] / glyphs.sizes[second] - 1) < 0.2)
        & (glyphs.is_invisible[first] == glyphs.is_invisible[second])
    )
    is_duplicate = np.zeros(len(glyphs), bool)
    is_duplicate[second[is_repeated]] = True
    is_duplicate[first[(glyphs.texts[second] == '█') & (glyphs.texts[first] != '█')]] = True
    return is_duplicate


def _restore_suppressed_glyphs(
    renderer: PageRenderer, glyphs: Glyphs, addresses: set[int]
) -> Glyphs:
    """Read the glyphs again, without the influence of the text objects at ``addresses``.

    PDFium omits a character that repeats a recent one at the same position, even if that one is
    hidden: 57.90 written over an erased 42.00 would become 579.
    """
    with renderer.exclude_objects(addresses):
        others = read_glyphs(renderer.page, renderer.matrix)
    parts = (glyphs.select(np.isin(glyphs.objects, list(addresses))), others)
    merged = Glyphs(
        *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Glyphs))
    )
    ranks = {address: rank for rank, address in enumerate(renderer.text_objects)}
    order = np.argsort(
        [ranks.get(address, 0) for address in merged.objects.tolist()], kind='stable'
    )
    return Glyphs(*(getattr(merged, field.name)[order] for field in fields(Glyphs)))


def select_visible_glyphs(renderer: PageRenderer, glyphs: Glyphs, pixels: np.ndarray) -> Glyphs:
    """Remove hidden glyphs, duplicates and watermarks.

    Args:
        renderer: The renderer of the page.
        glyphs: All the glyphs of the page; at least one.
        pixels: The rendered RGB page, from which watermarks are erased in place.

    Returns:
        The visible glyphs, their clipped overflow, and the glyphs of an OCR layer.
    """
    pairs = find_overlapping_pairs(glyphs.boxes)
    is_kept = glyphs.is_invisible.copy()
    if not is_kept.all():
        contrasts = _measure_contrast(renderer, glyphs, pairs)
        mixed_pairs = pairs[(contrasts[pairs] > 0).sum(1) == 1]
        hidden_indices = mixed_pairs[contrasts[mixed_pairs] == 0]
        if len(hidden_indices):
            addresses = set(glyphs.objects[hidden_indices].tolist())
            restored = _restore_suppressed_glyphs(renderer, glyphs, addresses)
            if len(restored) > len(glyphs):
                glyphs = restored
                pairs = find_overlapping_pairs(glyphs.boxes)
                contrasts = _measure_contrast(renderer, glyphs, pairs)
        is_visible = contrasts > 0
        if is_visible.mean() < 0.2 and renderer.has_page_image():  # an OCR layer under the scan
            glyphs.is_invisible = ~is_visible
        is_watermark = _find_watermarks(renderer, glyphs, contrasts)
        if is_watermark.any() and pixels.flags.writeable:
            _erase_glyphs(renderer, glyphs.select(is_watermark), pixels)
        glyphs.is_overflow = _find_overflow(renderer, glyphs, is_visible)
        is_kept = (is_visible & ~is_watermark) | glyphs.is_overflow | glyphs.is_invisible
        # A visible glyph that is mapped to a space is a ligature or a sign.
        is_mismapped = (glyphs.texts == ' ') & is_visible
        glyphs.texts[is_mismapped] = UNMAPPED
        glyphs.is_unmapped |= is_mismapped
        glyphs.spaces[is_mismapped] = INFERRED_SPACE
    is_kept &= glyphs.texts != ' '
    pairs = pairs[(is_kept & ~glyphs.is_overflow)[pairs].all(1)]
    is_duplicate = _find_duplicates(glyphs, pairs)
    glyphs.spaces[is_duplicate] = 0
    return glyphs.select(is_kept & ~is_duplicate)
