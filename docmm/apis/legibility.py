"""Makes decoded pages legible for the tasks that read text, and maps their results back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from docmm.imaging import affine
from docmm.imaging.color_contrast import restore_color_contrast
from docmm.io.pages import MAX_PIXELS, Page
from docmm.structures import Word
from docmm.structures.results import PageResult

from .orientation import map_prediction

_MAX_DISTORTION = 1.1  # A fine fax, of 204x196 dpi, is read better without resampling.

type _UserWords = Sequence[Word] | Mapping[int, Sequence[Word]]


def make_page_legible(page: Page) -> Page:
    """Give a page square pixels, and luminance contrast wherever its text has only a hue.

    Args:
        page: A decoded page, which is not modified.

    Returns:
        A page that shares the pixels of ``page`` if they need neither change.
    """
    image = restore_color_contrast(page.image)
    ratio = page.pixel_aspect_ratio
    distortion = max(ratio, 1 / ratio)
    if distortion <= _MAX_DISTORTION:
        return replace(page, image=image)
    reduction = min(1, (MAX_PIXELS / (distortion * image.shape[0] * image.shape[1])) ** 0.5)
    x_scale = max(ratio, 1) * reduction
    y_scale = max(1 / ratio, 1) * reduction
    image, _ = affine.resize_image(image, x_scale, y_scale)
    dpi = page.dpi and (page.dpi[0] * x_scale, page.dpi[1] * y_scale)
    return replace(page, image=image, dpi=dpi, pixel_aspect_ratio=1.0)


def scale_user_words(words: _UserWords, page: Page, legible_page: Page) -> _UserWords:
    """Map a caller's words to the page that a task reads.

    Args:
        words: The words of ``page``, or a mapping from page index to words.
        page: The decoded page.
        legible_page: Its result of :func:`make_page_legible`.

    Returns:
        This page's words in pixels of ``legible_page``, in the same kind of container.
    """
    if page.image.shape == legible_page.image.shape:
        return words
    if isinstance(words, Mapping):
        page_words = words.get(page.index)
        if page_words is None:
            return {}
        return {page.index: _scale_prediction(list(page_words), page, legible_page)}
    return _scale_prediction(list(words), page, legible_page)


def restore_result_scale[ContentT](
    result: PageResult[ContentT], page: Page, legible_page: Page
) -> PageResult[ContentT]:
    """Map a result back to the decoded page.

    Args:
        result: A result in pixels of ``legible_page``.
        page: The decoded page.
        legible_page: Its result of :func:`make_page_legible`.

    Returns:
        The result in pixels of ``page``.
    """
    if page.image.shape == legible_page.image.shape:
        return result
    height, width = page.image.shape[:2]
    content = _scale_prediction(result.content, legible_page, page)
    return replace(result, width=width, height=height, content=content)


def _scale_prediction[ContentT](content: ContentT, source: Page, target: Page) -> ContentT:
    x_scale = target.image.shape[1] / source.image.shape[1]
    y_scale = target.image.shape[0] / source.image.shape[0]
    return map_prediction(content, affine.make_scale_matrix(x_scale, y_scale))
