"""Charts, diagrams and textures: hard negatives for table detection."""

import numpy as np
from PIL import Image, ImageDraw

from docmm.imaging.text_rendering import TextRenderer

from .phrases import choose_item, sample_phrase
from .table_style import convert_hls_to_rgb


def _draw_chart(rng: np.random.Generator, image: Image.Image, renderer: TextRenderer) -> None:
    canvas = ImageDraw.Draw(image)
    em = renderer.size
    chart_type = choose_item(rng, ('bar', 'bar', 'line', 'line', 'scatter', 'horizontal_bar'))
    is_horizontal = chart_type == 'horizontal_bar'
    point_count = int(rng.integers(3, 14))
    has_legend = rng.random() < 0.5 and image.width > 30 * em
    left = (9 if is_horizontal else 3.5) * em
    top = em
    right = max(image.width - (10 if has_legend else 1) * em, left + em)
    bottom = image.height - 3 * em
    series_colors = [
        convert_hls_to_rgb(rng.random(), rng.uniform(0.2, 0.75), rng.random())
        for _ in range(rng.integers(1, 5))
    ]
    background_color = choose_item(rng, (None, None, (215,) * 3))
    frame_color = choose_item(rng, (None, 'black'))
    canvas.rectangle((left, top, right, bottom), background_color, frame_color)
    canvas.line((left, top, left, bottom, right, bottom), 'black')

    x_ticks = np.linspace(left, right, point_count + 1)
    y_ticks = np.linspace(bottom, top, point_count + 1 if is_horizontal else rng.integers(4, 10))
    has_horizontal_grid = rng.random() < 0.6
    has_vertical_grid = rng.random() < 0.3
    grid_color = (int(rng.integers(200)),) * 3
    y_step = choose_item(rng, (1, 5, 10, 20, 100))
    x_start = choose_item(rng, (1, 1995))
    category_width = x_ticks[1] - left
    for index, y in enumerate(y_ticks):
        canvas.line((left - 3, y, right if has_horizontal_grid else left, y), grid_color)
        label = sample_phrase(rng, 1, 2) if is_horizontal else str(index * y_step)
        renderer.draw(canvas, [label], (0, y - em / 2), left - em / 2, 1)
    for index, x in enumerate(x_ticks[:-1]):
        canvas.line((x, bottom + 3, x, top if has_vertical_grid else bottom), grid_color)
        renderer.draw(canvas, [str(x_start + index)], (x, bottom + em / 2), category_width, 0.5)

    has_value_labels = rng.random() < 0.4
    bar_width = category_width / (len(series_colors) + 1)
    for series_index, color in enumerate(series_colors):
        random_walk = rng.uniform(0.2, 0.8) + rng.normal(0, 0.12, point_count).cumsum()
        values = random_walk.clip(0.05, 0.95)
        xs = x_ticks[:-1] + (series_index + 0.5) * bar_width
        ys = bottom + values * (top - bottom)
        if chart_type == 'line':
            canvas.line(np.stack([x_ticks[:-1] + bar_width, ys], 1).ravel().tolist(), color, 2)
        for index, (x, y) in enumerate(zip(xs, ys, strict=True)):
            if chart_type == 'bar':
                canvas.rectangle((x, y, x + bar_width, bottom), color, 'black')
            elif is_horizontal:
                bar_right = left + values[index] * (right - left) / (series_index + 1)
                bar_top = y_ticks[index + 1] + 2
                bar_bottom = max(y_ticks[index] - 2, bar_top)
                canvas.rectangle((left, bar_top, bar_right, bar_bottom), color)
            else:
                canvas.ellipse((x - 2, y - 2, x + 3, y + 3), color)
            if has_value_labels:
                renderer.draw(canvas, [f'{100 * values[index]:.0f}'], (x, y - 1.3 * em))
        if has_legend:
            y = top + 1.6 * em * (series_index + 1)
            canvas.rectangle((right + em, y, right + 2 * em, y + em), color)
            renderer.draw(canvas, [sample_phrase(rng, 1, 2)], (right + 2.5 * em, y))


def _draw_flowchart(rng: np.random.Generator, image: Image.Image, renderer: TextRenderer) -> None:
    canvas = ImageDraw.Draw(image)
    column_count = max(image.width // (13 * renderer.size), 1)
    row_count = max(image.height // (6 * renderer.size), 1)
    cell_width = image.width / column_count
    cell_height = image.height / row_count
    connector_start = None
    for row, column in np.argwhere(rng.random((row_count, column_count)) < 0.7):
        left = (column + rng.uniform(0, 0.25)) * cell_width
        top = (row + 0.1) * cell_height
        right = left + 0.7 * cell_width
        bottom = top + 0.7 * cell_height
        connector_y = top + 0.3 * cell_height
        if connector_start:
            canvas.line((*connector_start, left, connector_y), 'black')
        connector_start = (right, connector_y)
        color = convert_hls_to_rgb(rng.random(), rng.uniform(0.8, 1), 0.5)
        corner_radius = choose_item(rng, (0, 8))
        canvas.rounded_rectangle((left, top, right, bottom), corner_radius, color, 'black')
        lines = renderer.wrap(sample_phrase(rng, 1, 5), 0.65 * cell_width)[:3]
        renderer.draw(canvas, lines, (left, top + 4), 0.7 * cell_width, 0.5)


def _draw_pie_chart(rng: np.random.Generator, image: Image.Image, renderer: TextRenderer) -> None:
    canvas = ImageDraw.Draw(image)
    em = renderer.size
    diameter = min(image.width // 2, image.height) - 4
    angles = [0, *sorted(rng.uniform(0, 360, rng.integers(2, 7))), 360]
    for index in range(len(angles) - 1):
        color = convert_hls_to_rgb(rng.random(), rng.uniform(0.3, 0.8), rng.random())
        y = em * 1.7 * index + 8
        canvas.pieslice(
            (2, 2, diameter, diameter), angles[index], angles[index + 1], color, 'black'
        )
        canvas.rectangle((diameter + 20, y, diameter + 20 + em, y + em), color)
        renderer.draw(canvas, [sample_phrase(rng, 1, 3)], (diameter + 25 + em, y))


def _draw_texture(rng: np.random.Generator, image: Image.Image, renderer: TextRenderer) -> None:
    noise = rng.integers(0, 256, (*rng.integers(3, 30, 2), 3), np.uint8)
    image.paste(Image.fromarray(noise).resize(image.size, Image.Resampling.BICUBIC))


def draw_figure(
    rng: np.random.Generator, image_size: tuple[int, int], renderer: TextRenderer
) -> Image.Image:
    """Draw a random chart, flowchart or color texture.

    Args:
        rng: The random generator.
        image_size: ``(width, height)`` in pixels.
        renderer: Renders the figure's labels.

    Returns:
        An RGB image of ``image_size``.
    """
    image = Image.new('RGB', image_size, 'white')
    draw = choose_item(rng, (_draw_chart,) * 4 + (_draw_flowchart, _draw_pie_chart, _draw_texture))
    draw(rng, image, renderer)
    if rng.random() < 0.4:
        ImageDraw.Draw(image).rectangle((0, 0, image.width - 1, image.height - 1), outline='black')
    return image
