"""Printed or faxed crops of letters, forms and tables, with word boxes."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image, ImageDraw

from docmm.datasets.build import Entry
from docmm.datasets.synthetic.common.phrases import choose_item
from docmm.datasets.synthetic.common.word_sampling import WordSampler, iter_entries_with_words
from docmm.datasets.synthetic.options import SynthesisOptions
from docmm.imaging import affine, degrade
from docmm.imaging.text_rendering import TextRenderer, sample_font_family
from docmm.io.samples import encode_sample
from docmm.structures import Word
from docmm.structures.labels import Sample, WordsLabel

_PAGE_WIDTH_EMS = 27
_PAGE_HEIGHT_EMS = 20
# Families that resemble Times, Helvetica and Courier.
_FORM_FONT_PATTERN = 'liberation|nimbus|free|courier|c059|cmu typewriter'


class _PageBuilder:
    """Draws a page from the top down. Block methods take the block's top and return its bottom."""

    def __init__(self, word_sampler: WordSampler, system_fonts: bool) -> None:
        self.word_sampler = word_sampler
        self.rng = word_sampler.rng
        self.system_fonts = system_fonts
        self.em = int(self.rng.integers(19, 28))
        self.image = Image.new('L', (_PAGE_WIDTH_EMS * self.em, _PAGE_HEIGHT_EMS * self.em), 255)
        self.canvas = ImageDraw.Draw(self.image)
        self.words: list[Word] = []

    def draw_page(self) -> None:
        """Fill ``image`` with random blocks, and record their ``words``."""
        block_methods = (
            (self._draw_paragraph, self._draw_form_fields) * 3
            + (self._draw_table, self._draw_heading) * 2
            + (self._draw_distractors,)
        )
        top = 0.3 * self.em
        while top < self.image.height - self.em:
            draw_block = choose_item(self.rng, block_methods)
            top = draw_block(top) + self.rng.uniform(0.2, 0.7) * self.em

    def _sample_renderer(self, scale: float = 1) -> TextRenderer:
        rng = self.rng
        name_pattern = _FORM_FONT_PATTERN if rng.random() < 0.55 else ''
        family = sample_font_family(
            rng, self.system_fonts, self.word_sampler.held_out, name_pattern
        )
        path = choose_item(rng, (family.regular,) * 5 + (family.bold, family.bold, family.italic))
        font_size = round(self.em * scale * rng.uniform(0.85, 1.15))
        gray_level = choose_item(rng, (0,) * 9 + (int(rng.integers(110)),))
        return TextRenderer(path, font_size, gray_level)

    def _draw_words(
        self, renderer: TextRenderer, texts: list[str], x: float, y: float, max_x: float
    ) -> float:
        """Draw the words that fit before ``max_x``, and return the right edge of the last."""
        space_width = max(renderer.measure_width(' '), 0.27 * renderer.size)
        space_width *= choose_item(self.rng, (1, 1, 1, 1.2, 1.7, 2.4))
        right = x
        for text in filter(None, map(renderer.normalize_text, texts)):
            if x + renderer.measure_width(text) <= max_x:
                (word,) = renderer.draw(self.canvas, [text], (x, y))
                left, top, right, bottom = word.bbox
                # The boxes of most datasets are slightly tighter than those of a PDF text layer.
                top += 0.05 * renderer.size
                self.words.append(Word.from_box((left, top, right, bottom), text))
                x = right + space_width
        return right

    def _draw_ruling_line(self, x1: float, y1: float, x2: float, y2: float) -> None:
        """Draw a solid line or, only if it is horizontal, sometimes a dashed one."""
        line_width = choose_item(self.rng, (1, 1, 2, 2, 3))
        dash_period = choose_item(self.rng, (0,) * 7 + (5, 12))
        if not dash_period or y1 != y2:
            self.canvas.line((x1, y1, x2, y2), 0, line_width)
            return
        for x in np.arange(x1, x2, dash_period):
            self.canvas.line((x, y1, x + 0.55 * dash_period, y1), 0, line_width)

    def _draw_paragraph(self, top: float) -> float:
        rng = self.rng
        renderer = self._sample_renderer()
        leading = rng.uniform(1.0, 1.45)
        for _ in range(rng.integers(1, 5)):
            left = rng.uniform(0, 1.5) * self.em
            texts = self.word_sampler.sample_words(11, 0.1)
            right = self._draw_words(renderer, texts, left, top, self.image.width)
            if rng.random() < 0.1:
                underline_y = top + renderer.size * rng.uniform(0.97, 1.12)
                self._draw_ruling_line(left, underline_y, right, underline_y)
            top += leading * renderer.size
        return top

    def _draw_heading(self, top: float) -> float:
        rng = self.rng
        scale = choose_item(rng, (1, 1.2, 1.4, 1.7, 2, rng.uniform(2, 4.5)))
        renderer = self._sample_renderer(scale)
        left = rng.uniform(0, 6) * self.em
        bottom = top + 1.35 * renderer.size
        fill_draw = rng.random()
        if fill_draw < 0.35:
            is_inverted = fill_draw < 0.2
            fill = int(rng.integers(60) if is_inverted else rng.integers(170, 230))
            self.canvas.rectangle((left - self.em, top, self.image.width, bottom), fill)
            renderer = replace(renderer, color=255 if is_inverted else 0)
        texts = self.word_sampler.sample_words(5, 0.1, 0.5)
        self._draw_words(renderer, texts, left, top + 0.1 * renderer.size, self.image.width)
        return bottom

    def _draw_form_fields(self, top: float) -> float:
        """Draw rows of labels and typed values, some with a checkbox or an underline."""
        rng = self.rng
        em = self.em
        page_width = self.image.width
        label_renderer = self._sample_renderer(0.92)
        value_renderer = self._sample_renderer()
        for _ in range(rng.integers(1, 4)):
            x = rng.uniform(0, 2) * em
            while x < page_width - 4 * em:
                if rng.random() < 0.15:
                    checkbox = (x, top + 0.15 * em, x + 0.8 * em, top + 0.95 * em)
                    self.canvas.rectangle(checkbox, None, 0, int(rng.integers(1, 3)))
                    x += 1.2 * em
                texts = self.word_sampler.sample_words(int(rng.integers(1, 4)), 0.03, 0.2)
                texts[-1] += choose_item(rng, ('', ':', ':'))
                field_left = self._draw_words(label_renderer, texts, x, top, page_width) + 0.2 * em
                texts = self.word_sampler.sample_words(int(rng.integers(1, 4)), 0.5)
                x = field_left + rng.uniform(0.3, 1.5) * em
                y = top + rng.uniform(-0.25, 0.1) * em
                x = self._draw_words(value_renderer, texts, x, y, page_width)
                x += rng.uniform(0, 3) * em
                if rng.random() < 0.6:
                    underline_y = top + rng.uniform(0.92, 1.15) * em
                    self._draw_ruling_line(field_left, underline_y, x, underline_y)
                x += em
            top += rng.uniform(1.45, 2) * em
        return top

    def _draw_table(self, top: float) -> float:
        rng = self.rng
        renderer = self._sample_renderer(0.95)
        x_edges = np.cumsum([rng.random(), *rng.uniform(3, 9, 7)]) * self.em
        has_row_lines, has_column_lines = rng.random(2) < 0.6
        row_height = renderer.size * rng.uniform(1.15, 1.7)
        value_probabilities = [choose_item(rng, (0.05, 0.95)) for _ in x_edges]
        bottom = top
        for _ in range(rng.integers(2, 5)):
            y = bottom + (row_height - 1.15 * renderer.size) / 2
            for column in range(len(x_edges) - 1):
                x = x_edges[column] + rng.uniform(0.1, 0.9) * self.em
                max_x = min(x_edges[column + 1] - 6, self.image.width)
                texts = self.word_sampler.sample_words(2, value_probabilities[column])
                self._draw_words(renderer, texts, x, y, max_x)
            bottom += row_height
            if has_row_lines:
                self._draw_ruling_line(x_edges[0], bottom, x_edges[-1], bottom)
        if has_column_lines:
            for x in x_edges:
                self._draw_ruling_line(x, top, x, bottom)
        return bottom

    def _draw_distractors(self, top: float) -> float:
        """Draw non-text content: ruling lines, scribbles, punch holes and blots."""
        rng = self.rng
        height = rng.uniform(1, 2.5) * self.em
        if rng.random() < 0.4:
            y = top + rng.uniform(0, height)
            self._draw_ruling_line(0, y, self.image.width, y)
        for x in rng.uniform(0, self.image.width, rng.integers(4)):
            if rng.random() < 0.4:
                draw_shape = choose_item(rng, (self.canvas.ellipse, self.canvas.rectangle))
                right = x + height * rng.uniform(0.3, 1.5)
                bottom = top + height * rng.uniform(0.3, 1)
                draw_shape((x, top, right, bottom), choose_item(rng, (0, None)), 0, 2)
                continue
            # Two distant rows of the noise are the independent x and y offsets of a scribble.
            noise = degrade.sample_smooth_noise(rng, (2 * 40, 200), rng.uniform(3, 8))
            offsets = noise[::40] * 0.22 * height
            path = offsets.T + np.outer(np.arange(200), (rng.random(), 0))
            path += (x, top + height / 2)
            self.canvas.line(path.ravel().tolist(), 0, int(rng.integers(1, 4)))
        return top + height


def _simulate_photocopy(
    image: np.ndarray, rng: np.random.Generator, text_height: float
) -> np.ndarray:
    """Binarize a grayscale image as a copier or a fax does, so that strokes break or merge."""
    if rng.random() < 0.25:  # A fax has about half the vertical resolution.
        downsampled, _ = affine.resize_image(image, 1, rng.uniform(0.5, 0.7))
        image = cv2.resize(downsampled, image.shape[::-1], interpolation=cv2.INTER_NEAREST)
    blurred = cv2.GaussianBlur(image, (0, 0), text_height * rng.uniform(0.025, 0.06))
    mean_threshold = rng.uniform(115, 205)
    threshold_std = rng.uniform(0, 12)
    threshold_noise = degrade.sample_smooth_noise(rng, image.shape, 5 * text_height)
    threshold = mean_threshold + threshold_std * threshold_noise
    grain = rng.uniform(3, 26) * degrade.sample_smooth_noise(rng, image.shape, rng.uniform(1.2, 3))
    dust_mask = rng.random(image.shape, np.float32) < 10 ** rng.uniform(-5, -2)
    return ((blurred + grain > threshold) & ~dust_mask) * np.uint8(255)


def generate_word_page(name: str, word_sampler: WordSampler, system_fonts: bool = True) -> Sample:
    """Generate a grayscale page crop with a font size of about 10 to 19 pixels.

    Args:
        name: The sample name.
        word_sampler: The source of words and of random numbers.
        system_fonts: Whether to include the system's fonts.

    Returns:
        A sample with a ``WordsLabel``.
    """
    rng = word_sampler.rng
    builder = _PageBuilder(word_sampler, system_fonts)
    builder.draw_page()
    em = builder.em
    text_height = 0.7 * em
    degrees = choose_item(rng, (0, rng.normal(0, 0.7)))
    image, rotation_matrix = affine.rotate_image(np.asarray(builder.image), degrees, 255)
    degradation_draw = rng.random()
    if degradation_draw < 0.55:
        image = _simulate_photocopy(image, rng, text_height)
    elif degradation_draw < 0.7:
        degradations = (
            (degrade.fade_foreground, 0.4),
            (degrade.add_paper_texture, 0.8),
            (degrade.add_stains, 0.3),
            (degrade.add_creases, 0.3),
            (degrade.add_shadow, 0.2),
        )
        rgb = degrade.apply_random_subset(degradations, np.dstack([image] * 3), rng, text_height)
        image = rgb[..., 1]
    scale = choose_item(rng, (rng.uniform(10, 14), rng.uniform(11, 19))) / em
    image, resize_matrix = affine.resize_image(image, scale * rng.uniform(0.9, 1.1), scale)

    words = []
    page_height = builder.image.height
    for word in builder.words:
        if word.bbox[3] < page_height + 0.1 * em:
            words.append(word)
        elif word.bbox[1] < page_height - 0.3 * em:  # truncated by the page edge, and illegible
            words.append(Word.from_box((*word.bbox[:3], page_height), ''))
    matrix = affine.compose_matrices(rotation_matrix, resize_matrix)
    label = WordsLabel([affine.map_word(word, matrix) for word in words])
    return encode_sample(name, image, label.to_dict())


def iter_word_page_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create the entries of the ``word-pages`` kind.

    Args:
        options: The synthesis options.

    Returns:
        ``options.count`` entries.
    """
    return iter_entries_with_words(options, generate_word_page)
