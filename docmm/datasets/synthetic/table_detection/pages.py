"""Synthetic pages of text, figures and tables, for table detection."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from docmm.datasets.build import Entry
from docmm.datasets.store import Store
from docmm.datasets.synthetic.common.figures import draw_figure
from docmm.datasets.synthetic.common.phrases import (
    choose_item,
    make_value_sampler,
    sample_phrase,
    sample_sentences,
)
from docmm.datasets.synthetic.common.table_drawing import draw_table, generate_table_sample
from docmm.datasets.synthetic.options import SynthesisOptions
from docmm.imaging import affine
from docmm.imaging.degrade import degrade_image
from docmm.imaging.text_rendering import TextRenderer, sample_font_family
from docmm.io.pages import read_image
from docmm.io.samples import encode_sample
from docmm.structures import Box
from docmm.structures.labels import Sample
from docmm.structures.word import compute_enclosing_box

# Letter, A4 and landscape Letter, as width and height in pixels at 100 dpi.
_PAGE_SIZES = ((850, 1100), (827, 1169), (827, 1169), (1100, 850))


def _compute_text_box(label: dict[str, Any]) -> Box | None:
    """Return the box that encloses the text of a table label, or None if all cells are empty."""
    return compute_enclosing_box(cell['bbox'] for cell in label['table']['cells'] if cell['bbox'])


class _PageBuilder:
    """Fills the regions of a page from the top down.

    Block methods take the available region in page pixels, and return the height that they used.
    """

    def __init__(
        self, rng: np.random.Generator, system_fonts: bool, table_store: Store | None
    ) -> None:
        self.rng = rng
        self.system_fonts = system_fonts
        self.table_store = table_store
        self.image = Image.new('RGB', choose_item(rng, _PAGE_SIZES), 'white')
        self.canvas = ImageDraw.Draw(self.image)
        family = sample_font_family(rng, system_fonts)
        self.em = int(rng.integers(12, 18))
        leading = rng.uniform(1.15, choose_item(rng, (1.3, 1.3, 2)))
        self.body_renderer = TextRenderer(family.regular, self.em, leading=leading)
        self.bold_renderer = replace(self.body_renderer, path=family.bold)
        self.small_renderer = replace(self.body_renderer, size=self.em - 3, leading=1.2)
        self.table_probability = choose_item(rng, (0, 0.2, 0.3, 0.5, 0.8))
        self.table_labels: list[dict[str, Any]] = []

    def draw_page(self) -> None:
        """Draw the header, footer and body on ``image``, and record the ``table_labels``."""
        rng = self.rng
        width, height = self.image.size
        left = rng.uniform(40, 120)
        top = rng.uniform(60, 120)
        right = width - left
        header_text = sample_phrase(rng, 2, 8)
        page_number = str(rng.integers(1, 300))
        for y, text in ((top - 40, header_text), (height - 45, page_number)):
            if rng.random() < 0.6:
                align = choose_item(rng, (0, 0.5, 1))
                self._draw_text(self.small_renderer, text, (left, y, right, height), align)
            if rng.random() < 0.2:
                self.canvas.line((left, y + 18, right, y + 18), 'black')
        bottom = (height - 70) * min(1, rng.uniform(0.4, 3))
        self._fill_region((left, top, right, bottom))

    def _fill_region(self, region: Box, allow_columns: bool = True) -> None:
        rng = self.rng
        x1, y, x2, y2 = region
        non_table_methods = [self._draw_paragraph] * 4 + [self._draw_list] + [self._draw_figure] * 2
        while y < y2 - 3 * self.em:
            if allow_columns and rng.random() < 0.1:
                center_x = (x1 + x2) / 2
                half_gutter = self.em * rng.uniform(0.7, 2)
                bottom = min(y2, y + rng.uniform(200, 1500))
                self._fill_region((x1, y, center_x - half_gutter, bottom), allow_columns=False)
                self._fill_region((center_x + half_gutter, y, x2, bottom), allow_columns=False)
                y = bottom + self.em
                continue
            is_table = rng.random() < self.table_probability
            draw_block = self._draw_table if is_table else choose_item(rng, non_table_methods)
            y += draw_block((x1, y, x2, y2)) + self.em * rng.uniform(0.7, 2.5)

    def _draw_text(self, renderer: TextRenderer, text: str, region: Box, align: float = 0) -> float:
        x1, y1, x2, y2 = region
        max_line_count = max(int((y2 - y1) / (renderer.size * renderer.leading)), 0)
        lines = renderer.wrap(text, x2 - x1)[:max_line_count]
        renderer.draw(self.canvas, lines, (x1, y1), x2 - x1, align)
        return len(lines) * renderer.size * renderer.leading

    def _draw_paragraph(self, region: Box) -> float:
        rng = self.rng
        x1, y1, x2, y2 = region
        height = 0.0
        if rng.random() < 0.3:
            renderer = replace(self.bold_renderer, size=self.em + int(rng.integers(6)))
            height = self._draw_text(renderer, sample_phrase(rng, 1, 6), region) + self.em / 2
        text = sample_sentences(rng, int(rng.integers(1, 7)))
        height += self._draw_text(self.body_renderer, text, (x1, y1 + height, x2, y2))
        if rng.random() < 0.08:
            self.canvas.rectangle((x1 - 6, y1 - 4, x2 + 6, y1 + height + 4), outline='black')
        return height

    def _draw_list(self, region: Box) -> float:
        """Draw a bulleted, numbered or lettered list, or key-value lines as in an address block."""
        rng = self.rng
        x1, y1, x2, y2 = region
        marker_template = choose_item(rng, ('•', '{number}.', '({letter})', ''))
        max_word_count = choose_item(rng, (4, 12, 30))
        indent = self.em * rng.uniform(1.2, 3)
        spacing = self.em * choose_item(rng, (0, 0.5))
        sample_code = make_value_sampler(rng, 'code')
        height = 0.0
        for number in range(1, rng.integers(3, 9)):
            marker = marker_template.format(number=number, letter=chr(ord('a') + number - 1))
            if marker:
                text = sample_phrase(rng, 2, max_word_count)
            else:
                text = f'{sample_phrase(rng, 1, 2)}: {sample_code()}'
            y = y1 + height
            self._draw_text(self.body_renderer, marker, (x1, y, x2, y2))
            height += self._draw_text(self.body_renderer, text, (x1 + indent, y, x2, y2)) + spacing
        return height

    def _draw_figure(self, region: Box) -> float:
        rng = self.rng
        x1, y1, x2, y2 = region
        width = int((x2 - x1) * rng.uniform(0.6, 1))
        height = int(min(y2 - y1, rng.uniform(150, 420)))
        if height < 120:
            return self._draw_paragraph(region)
        figure = draw_figure(rng, (width, height), self.small_renderer)
        self.image.paste(figure, (int(x1 + x2 - width) // 2, int(y1)))
        caption = f'Figure {rng.integers(1, 9)}. {sample_phrase(rng, 3, 14)}'
        caption_region = (x1, y1 + height + 8, x2, y2)
        return height + 8 + self._draw_text(self.small_renderer, caption, caption_region)

    def _sample_table_image(
        self, width: float, height: float
    ) -> tuple[Image.Image, Box | None, float]:
        """Sample a synthetic or a stored table for a region of ``width`` by ``height`` pixels.

        Returns:
            The image, the box of its text in image pixels, and the scale at which its font size
            matches the page's.
        """
        rng = self.rng
        if self.table_store is None or rng.random() < 0.6:
            font_size = self.em - int(rng.integers(3))
            min_width = width * choose_item(rng, (0, 0.7, 0.98))
            max_row_count = int(np.clip(height / font_size / 2, 2, choose_item(rng, (6, 14, 40))))
            image, label, _ = draw_table(
                rng, font_size, self.system_fonts, min_width, max_row_count, white_background=True
            )
            return image, label.table.bbox, 1.0
        sample = self.table_store[int(rng.integers(len(self.table_store)))]
        x1, y1, x2, y2 = _compute_text_box(sample.label) or (0, 0, 1, 1)
        left = max(int(x1) - 6, 0)
        top = max(int(y1) - 5, 0)
        image = Image.fromarray(read_image(sample.image)[top : int(y2) + 6, left : int(x2) + 7])
        return image, (x1 - left, y1 - top, x2 - left, y2 - top), self.em / 11

    def _draw_table(self, region: Box) -> float:
        """Draw a table, or a paragraph if three sampled tables are too large for ``region``."""
        rng = self.rng
        x1, y1, x2, y2 = region
        is_rotated = bool(y2 - y1 > 500 and rng.random() < 0.1)
        degrees = choose_item(rng, (90, 90, 270)) if is_rotated else 0
        caption = ''
        if rng.random() < 0.7:
            caption = f'Table {rng.integers(1, 20)}. {sample_phrase(rng, 2, 18)}'
        max_size = np.array([x2 - x1, y2 - y1 - (3 * self.em if caption else 0)])
        max_upright_size = max_size[::-1] if is_rotated else max_size
        for _ in range(3):
            image, text_box, preferred_scale = self._sample_table_image(*max_upright_size)
            pixels, rotation_matrix = affine.rotate_image(np.asarray(image), degrees, 0)
            scale = min(preferred_scale, *(max_size / pixels.shape[1::-1]))
            if text_box and scale > 0.65 * preferred_scale:
                break
        else:
            return self._draw_paragraph(region)
        pixels, resize_matrix = affine.resize_image(pixels, scale, scale)
        align = choose_item(rng, (0, 0.5))
        caption_renderer = choose_item(rng, (self.bold_renderer, self.body_renderer))
        height = self._draw_text(caption_renderer, caption, region, align)
        height += self.em * rng.uniform(0, 0.8)
        top_left = (int(x1 + align * (max_size[0] - pixels.shape[1])), int(y1 + height))
        self.image.paste(Image.fromarray(pixels), top_left)
        translation = affine.make_scale_matrix(1, 1, top_left)
        matrix = affine.compose_matrices(rotation_matrix, resize_matrix, translation)
        bbox = affine.map_boxes(np.array(text_box), matrix)[0].tolist()
        self.table_labels.append({'bbox': bbox, 'rotated': is_rotated})
        height += len(pixels) + 4
        if rng.random() < 0.4:
            footnote = f'Source: {sample_sentences(rng, 2)}'
            height += self._draw_text(self.small_renderer, footnote, (x1, y1 + height, x2, y2))
        return height


def generate_page_sample(
    rng: np.random.Generator, name: str, system_fonts: bool = True, table_store: Store | None = None
) -> Sample:
    """Generate a page at about 100 dpi or, with probability 1/6, a crop of a single table.

    Args:
        rng: The random generator.
        name: The sample name.
        system_fonts: Whether to include the system's fonts.
        table_store: A table store whose images are mixed with synthetic tables.

    Returns:
        A sample whose label has the ``bbox`` of each table's text, and whether it is ``rotated``.
    """
    if rng.random() < 1 / 6:
        if table_store and rng.random() < 0.5:
            sample = table_store[int(rng.integers(len(table_store)))]
        else:
            sample = generate_table_sample(rng, name, system_fonts)
        degrees = choose_item(rng, (0,) * 18 + (90, 270))
        pixels, matrix = affine.rotate_image(read_image(sample.image), degrees, 0)
        boxes = affine.map_boxes(np.array(_compute_text_box(sample.label) or []), matrix).tolist()
        table_labels = [{'bbox': bbox, 'rotated': degrees > 0} for bbox in boxes]
        return encode_sample(name, pixels, {'tables': table_labels})
    builder = _PageBuilder(rng, system_fonts, table_store)
    builder.draw_page()
    pixels = np.asarray(builder.image.convert('L'))
    if rng.random() < 0.2:
        pixels = degrade_image(pixels, rng, 0.7 * builder.em)
    return encode_sample(name, pixels, {'tables': builder.table_labels})


def iter_page_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create the entries of the ``pages`` kind.

    Args:
        options: The synthesis options.

    Returns:
        ``options.count`` entries.
    """
    table_store = Store(options.tables, 'table') if options.tables else None
    return options.iter_entries(generate_page_sample, table_store=table_store)
