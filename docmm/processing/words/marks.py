"""Recognition by shape of the marks that OCR misreads: leaders and check boxes."""

import cv2
import numpy as np

_MIN_LEADER_LENGTH = 5


def erase_leaders(strokes: np.ndarray, mask: np.ndarray, text_height: float) -> None:
    """Erase each row of five or more evenly spaced dots that has no other foreground between them.

    Args:
        strokes: Light text on black, uint8 grayscale. It is modified in place.
        mask: The foreground of ``strokes``, boolean.
        text_height: In pixels.
    """
    if not mask.any():
        return
    components = cv2.connectedComponentsWithStatsWithAlgorithm(
        mask.view(np.uint8), 8, cv2.CV_32S, cv2.CCL_BBDT
    )
    stats = components[2][1:, :4]
    dots = stats[stats[:, 2:].max(1) <= 0.3 * text_height + 1]
    center_y = dots[:, 1] + dots[:, 3] / 2
    order = np.argsort(center_y)
    row_starts = np.flatnonzero(np.diff(center_y[order]) > 0.1 * text_height + 0.5) + 1
    for row in np.split(dots[order], row_starts):
        if len(row) < _MIN_LEADER_LENGTH:
            continue
        row = row[np.argsort(row[:, 0])]
        pitches = np.diff(row[:, 0] + row[:, 2] / 2)
        is_linked = pitches < 1.6 * text_height
        if not is_linked.any():
            continue
        is_linked &= np.abs(pitches - np.median(pitches[is_linked])) <= 0.1 * text_height + 1
        reach = int(0.4 * text_height)
        for index in np.flatnonzero(is_linked):
            # The dots of an address or of a series of "i" have letters between or under them.
            x, y, width, height = row[index]
            band = mask[max(y - reach, 0) : y + height + reach]
            is_linked[index] = (
                band[:, x + width : row[index + 1, 0]].any(1).sum() <= 0.25 * text_height
            )
        for run in np.split(row, np.flatnonzero(~is_linked) + 1):
            for x, y, width, height in run.tolist() if len(run) >= _MIN_LEADER_LENGTH else ():
                strokes[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1] = 0


def classify_check_box(mask: np.ndarray, text_height: float) -> str:
    """Classify an isolated mark.

    Args:
        mask: The mark's foreground, boolean, cropped to its bounding box.
        text_height: In pixels.

    Returns:
        ``☐`` for an empty square, ``☒`` if it contains a cross, ``☑`` if it contains another mark,
        and an empty string for any other shape.
    """
    height, width = mask.shape
    if not (max(0.8 * text_height, 10) <= height <= 3 * text_height and 0.9 < width / height < 1.1):
        return ''
    border = max(height // 10, 2)
    sides = [mask[:border], mask[-border:], mask.T[:border], mask.T[-border:]]
    if min(side.any(0).mean() for side in sides) < 0.95:
        return ''
    margin = max(height // 5, 3)
    interior = mask[margin:-margin, margin:-margin]
    if interior.mean() < 0.03:
        return '☐'
    # A filled square is a bullet, and a stroke across the square makes it an ideograph such as 田.
    if interior.mean() > 0.7 or interior.all(0).any() or interior.all(1).any():
        return ''
    is_symmetric = all(
        (interior & np.flip(interior, axis)).sum() > 0.6 * interior.sum() for axis in (0, 1)
    )
    return '☒' if is_symmetric else '☑'
