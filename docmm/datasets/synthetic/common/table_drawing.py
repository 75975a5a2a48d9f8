"""Layout and rendering of synthetic tables."""

import numpy as np
from PIL import Image, ImageDraw

from docmm.imaging import affine
from docmm.imaging.degrade import degrade_image
from docmm.imaging.text_rendering import TextRenderer
from docmm.io.samples import encode_sample
from docmm.structures import Box, Cell, Word
from docmm.structures.labels import Sample, TableLabel
from docmm.structures.word import compute_enclosing_box

from .phrases import choose_item, sample_phrase, sample_sentences
from .table_content import TABLE_TYPES, TEXT_COLUMN_TYPES, TableContent, sample_table_content
from .table_style import TableStyle, sample_table_style

_MARGIN = 2  # pixels


def _make_cell_renderer(cell: Cell, content: TableContent, style: TableStyle) -> TextRenderer:
    is_bold = style.has_bold_header if cell.header else cell.row in content.bold_rows
    path = style.font_family.bold if is_bold else style.font_family.regular
    color = style.header_text_color if cell.header else style.text_color
    return TextRenderer(path, style.font_size, color, style.leading)


def _get_cell_box(cell: Cell, x_edges: np.ndarray, y_edges: np.ndarray) -> Box:
    right = x_edges[cell.column + cell.colspan]
    bottom = y_edges[cell.row + cell.rowspan]
    return x_edges[cell.column], y_edges[cell.row], right, bottom


def _compute_edges(min_lengths: list[tuple[slice, float]], count: int) -> np.ndarray:
    """Compute the edges of ``count`` rows or columns, so that each span has its minimum length."""
    lengths = np.zeros(count)
    for span, min_length in sorted(min_lengths, key=lambda item: item[0].stop - item[0].start):
        lengths[span] += max(0, min_length - lengths[span].sum()) / (span.stop - span.start)
    return np.concatenate([[0], lengths.cumsum()])


def _compute_layout(
    rng: np.random.Generator, content: TableContent, style: TableStyle, min_width: float
) -> tuple[list[list[str]], np.ndarray, np.ndarray]:
    """Return the wrapped lines of each cell, the column edges and the row edges, in pixels."""
    cells = content.table.cells
    row_count, column_count = content.table.shape
    em = style.font_size
    total_padding_x = 2 * em * style.padding[0]
    total_padding_y = 2 * em * style.padding[1]
    renderers = [_make_cell_renderer(cell, content, style) for cell in cells]
    max_column_ems = [
        rng.uniform(9, 26) if column_type in TEXT_COLUMN_TYPES else 99
        for column_type in content.column_types
    ]
    max_heading_ems = rng.uniform(3, 14)
    min_widths = []
    for cell, renderer in zip(cells, renderers, strict=True):
        max_ems = (max_heading_ems if cell.header else max_column_ems[cell.column]) * cell.colspan
        lines = renderer.wrap(cell.text, max_ems * em)
        text_width = max((renderer.measure_width(line) for line in lines), default=em)
        min_widths.append((cell.slots[1], text_width + total_padding_x))
    x_edges = _compute_edges(min_widths, column_count)
    if rng.random() < 0.15:  # Widen the columns after the first to at least the median width.
        x_edges[1:] = x_edges[1] + np.arange(column_count) * np.quantile(np.diff(x_edges), 0.5)
        for column, width in enumerate(np.diff(x_edges)):
            min_widths.append((slice(column, column + 1), width))
        x_edges = _compute_edges(min_widths, column_count)
    x_edges *= max(1, min_width / x_edges[-1])

    # Wrap again at the final widths, so that lines fill their cells as in a real table.
    cell_lines = []
    for cell, renderer in zip(cells, renderers, strict=True):
        text_width = x_edges[cell.column + cell.colspan] - x_edges[cell.column] - total_padding_x
        cell_lines.append(renderer.wrap(cell.text, text_width + 0.01))
    has_multiline_body = any(
        len(lines) > 1 and not cell.header for cell, lines in zip(cells, cell_lines, strict=True)
    )
    if has_multiline_body and style.ruling not in ('grid', 'rows') and not style.stripe_fill:
        # Only whitespace separates these rows, so it must exceed the line spacing.
        total_padding_y = max(total_padding_y, (style.leading - 0.9) * em)
    min_heights = [
        (cell.slots[0], renderer.compute_height(max(len(lines), 1)) + total_padding_y)
        for cell, renderer, lines in zip(cells, renderers, cell_lines, strict=True)
    ]
    return cell_lines, x_edges.round(), _compute_edges(min_heights, row_count).round()


def _draw_ruling_lines(
    canvas: ImageDraw.ImageDraw,
    content: TableContent,
    style: TableStyle,
    x_edges: np.ndarray,
    y_edges: np.ndarray,
) -> None:
    def draw_line(*coordinates: float) -> None:
        canvas.line(coordinates, style.rule_color, style.rule_width)

    for cell in content.table.cells:
        left, top, right, bottom = _get_cell_box(cell, x_edges, y_edges)
        if style.ruling in ('grid', 'rows'):
            draw_line(left, bottom, right, bottom)
        elif cell.header and cell.colspan > 1 and style.ruling != 'none':
            draw_line(left + style.font_size / 3, bottom, right - style.font_size / 3, bottom)
        if style.ruling in ('grid', 'columns'):
            draw_line(right, top, right, bottom)
    if style.ruling != 'none':
        for y in y_edges[[0, content.table.header_row_count, -1]]:
            draw_line(x_edges[0], y, x_edges[-1], y)
    if style.ruling in ('grid', 'columns', 'frame'):
        for x in x_edges[[0, -1]]:
            draw_line(x, y_edges[0], x, y_edges[-1])


def _get_cell_alignment(cell: Cell, content: TableContent, style: TableStyle) -> float:
    if cell.header and cell.colspan > 1:
        return 0.5
    if cell.header and style.header_align is not None:
        return style.header_align
    return 0 if content.column_types[cell.column] in TEXT_COLUMN_TYPES else style.numeric_align


def draw_table(
    rng: np.random.Generator,
    font_size: int,
    system_fonts: bool,
    min_width: float = 0,
    max_row_count: int = 22,
    white_background: bool = False,
    held_out: bool | None = None,
) -> tuple[Image.Image, TableLabel, TableStyle]:
    """Draw a random table with a margin of two pixels.

    Args:
        rng: The random generator.
        font_size: In pixels per em.
        system_fonts: Whether to include the system's fonts.
        min_width: The minimum table width in pixels.
        max_row_count: The maximum number of body rows.
        white_background: Whether to exclude the tinted and dark themes.
        held_out: True for the fonts reserved for test sets, False for the others, None for all.

    Returns:
        The RGB image, its label with boxes in image pixels, and the sampled style.
    """
    table_type = choose_item(rng, TABLE_TYPES)
    style = sample_table_style(rng, table_type, font_size, system_fonts, white_background, held_out)
    content = sample_table_content(rng, table_type, style.ruling == 'grid', max_row_count)
    table = content.table
    cell_lines, x_edges, y_edges = _compute_layout(rng, content, style, min_width)
    x_edges += _MARGIN
    y_edges += _MARGIN
    image_size = (int(x_edges[-1]) + _MARGIN + 1, int(y_edges[-1]) + _MARGIN + 1)
    image = Image.new('RGB', image_size, style.background_color)
    canvas = ImageDraw.Draw(image)
    padding_x = font_size * style.padding[0]
    padding_y = font_size * style.padding[1]
    words: list[Word] = []
    for cell, lines in zip(table.cells, cell_lines, strict=True):
        left, top, right, bottom = _get_cell_box(cell, x_edges, y_edges)
        body_fill = style.stripe_fill if cell.row % 2 else None
        if fill := style.header_fill if cell.header else body_fill:
            canvas.rectangle((left, top, right, bottom), fill)
        renderer = _make_cell_renderer(cell, content, style)
        free_height = bottom - top - 2 * padding_y - renderer.compute_height(len(lines))
        origin = (left + padding_x, top + padding_y + style.vertical_align * free_height)
        align = _get_cell_alignment(cell, content, style)
        cell_words = renderer.draw(canvas, lines, origin, right - left - 2 * padding_x, align)
        cell.bbox = compute_enclosing_box(word.bbox for word in cell_words)
        words += cell_words
    _draw_ruling_lines(canvas, content, style, x_edges, y_edges)
    table.bbox = compute_enclosing_box(word.bbox for word in words)
    return image, TableLabel(table, words), style


def generate_table_sample(rng: np.random.Generator, name: str, system_fonts: bool = True) -> Sample:
    """Generate a table crop with random margins, surrounding text and scan noise.

    Args:
        rng: The random generator.
        name: The sample name.
        system_fonts: Whether to include the system's fonts.

    Returns:
        A sample with a ``TableLabel``.
    """
    font_size = int(rng.integers(10, 17))
    min_width = font_size * choose_item(rng, (0, 0, rng.uniform(25, 60)))
    table_image, label, style = draw_table(rng, font_size, system_fonts, min_width)
    max_margin = choose_item(rng, (1, 2, 4)) * font_size
    left, top, right, bottom = rng.integers(0, max_margin, 4).tolist()
    image_size = (left + table_image.width + right, top + table_image.height + bottom)
    image = Image.new('RGB', image_size, style.background_color)
    image.paste(table_image, (left, top))
    canvas = ImageDraw.Draw(image)
    spacing = font_size * rng.uniform(0.4, 1.2)
    if rng.random() < 0.5:
        path = choose_item(rng, (style.font_family.bold, style.font_family.regular))
        renderer = TextRenderer(path, font_size, style.text_color)
        caption = f'Table {rng.integers(1, 20)}. {sample_phrase(rng, 2, 16)}'
        lines = renderer.wrap(caption, table_image.width)
        renderer.draw(canvas, lines, (left, top - spacing - renderer.compute_height(len(lines))))
    if rng.random() < 0.4:
        path = choose_item(rng, (style.font_family.italic, style.font_family.regular))
        renderer = TextRenderer(path, font_size - 1, style.text_color)
        footnote = sample_sentences(rng, int(rng.integers(1, 4)))
        lines = renderer.wrap(footnote, table_image.width)
        renderer.draw(canvas, lines, (left, top + table_image.height + spacing))

    translation = affine.make_scale_matrix(1, 1, (left, top))
    words = [affine.map_word(word, translation) for word in label.words]
    label = TableLabel(affine.map_table(label.table, translation), words)
    pixels = np.asarray(image)
    if rng.random() < 0.4:
        pixels = degrade_image(pixels, rng, 0.7 * font_size)
    return encode_sample(name, pixels, label.to_dict())
