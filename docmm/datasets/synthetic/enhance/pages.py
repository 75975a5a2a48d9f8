"""Clean pages for training enhancement models, and degraded pages with transcriptions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from docmm.datasets.build import Entry
from docmm.datasets.synthetic.common.figures import draw_figure
from docmm.datasets.synthetic.common.phrases import choose_item, sample_prose
from docmm.datasets.synthetic.common.table_drawing import draw_table
from docmm.datasets.synthetic.options import SynthesisOptions
from docmm.imaging.text_rendering import Color, TextRenderer, sample_font_family
from docmm.io.files import encode_png
from docmm.io.samples import encode_sample
from docmm.structures.labels import PairLabel, Sample

from .degradation import MAX_BORDER_WIDTH, degrade_page
from .overlays import OverlayGenerator

_PAGE_SIZE = 512  # pixels
# Copyright-free images in `skimage.data`.
_PHOTOGRAPH_NAMES = ('astronaut', 'astronaut', 'camera', 'chelsea', 'coffee', 'rocket')
_CAP_HEIGHT = 0.7  # ems
_ACCENT_COLORS = (
    (200, 20, 20),
    (20, 60, 190),
    (10, 110, 50),
    (110, 110, 110),
    (130, 30, 140),
    (0, 40, 90),
)


def _sample_text_color(rng: np.random.Generator) -> Color:
    type_draw = rng.random()
    if type_draw < 0.65:
        return (choose_item(rng, (0, 0, int(rng.integers(60)))),) * 3
    if type_draw < 0.82:  # Gray text is a hard negative for watermark removal.
        return (int(rng.integers(90, 200)),) * 3
    color = (choose_item(rng, _ACCENT_COLORS) + rng.normal(0, 20, 3)).clip(0, 255)
    white_ratio = choose_item(rng, (0, 0, rng.uniform(0, 0.55)))
    red, green, blue = (color + (255 - color) * white_ratio).astype(int).tolist()
    return red, green, blue


def _sample_photograph(rng: np.random.Generator) -> Image.Image:
    """Sample a crop of a photograph, with random color jitter and horizontal flip."""
    load_photograph = getattr(skimage.data, choose_item(rng, _PHOTOGRAPH_NAMES))
    image = ImageOps.fit(
        Image.fromarray(load_photograph()).convert('RGB'),
        rng.integers((220, 150), (_PAGE_SIZE, 330)).tolist(),
        bleed=rng.uniform(0, 0.3),
        centering=rng.random(2).tolist(),
    )
    saturation = choose_item(rng, (0, 1, 1, rng.uniform(0.3, 1.4)))
    image = ImageEnhance.Color(image).enhance(saturation)
    channel_order = rng.permutation(3) if rng.random() < 0.3 else np.arange(3)
    x_step = choose_item(rng, (1, -1))
    pixels = np.asarray(image)[:, ::x_step, channel_order]
    gamma = rng.uniform(0.55, 1.3)
    return Image.fromarray((255 * (pixels / 255) ** gamma).astype(np.uint8))


def _draw_block(
    rng: np.random.Generator, page: Image.Image, top: int, font_size: int, system_fonts: bool
) -> int:
    """Draw a paragraph, heading, ruling line, table or figure, and return its height in pixels."""
    canvas = ImageDraw.Draw(page)
    family = sample_font_family(rng, system_fonts, held_out=False)
    type_draw = rng.random()
    path = choose_item(rng, (family.regular,) * 4 + (family.bold, family.italic))
    renderer = TextRenderer(path, font_size, _sample_text_color(rng), rng.uniform(1.05, 1.6))
    left = int(rng.integers(-20, 40))
    if type_draw < 0.16:
        if type_draw < 0.05:
            image = _sample_photograph(rng)
        elif type_draw < 0.11:
            image, _, _ = draw_table(
                rng, font_size, system_fonts, min_width=_PAGE_SIZE, max_row_count=5, held_out=False
            )
        else:
            image_size = (int(rng.integers(250, _PAGE_SIZE)), int(rng.integers(150, 300)))
            image = draw_figure(rng, image_size, replace(renderer, size=min(font_size, 20)))
        page.paste(image, (left, top))
        return image.height
    if type_draw < 0.22:
        line_width = int(rng.integers(1, 2 + font_size // 8))
        canvas.line((left, top, _PAGE_SIZE, top), renderer.color, line_width)
        return 4

    is_heading = type_draw < 0.33
    if is_heading:
        renderer = replace(renderer, path=family.bold, size=int(font_size * rng.uniform(1.2, 3)))
    lines = renderer.wrap(sample_prose(rng, 60, held_out=False), _PAGE_SIZE + 2 * font_size)
    lines = lines[: 1 if is_heading else rng.integers(2, 9)]
    height = int(renderer.compute_height(len(lines)))
    has_fill = rng.random() < 0.07
    if has_fill:
        is_inverted = rng.random() < 0.4
        fill = _sample_text_color(rng) if is_inverted else tuple(rng.integers(170, 256, 3).tolist())
        canvas.rectangle((left - 8, top - 4, _PAGE_SIZE - left, top + height + 4), fill)
        if is_inverted:
            renderer = replace(renderer, color=(255, 255, 255))
    for line_index, line in enumerate(lines):
        line_renderer = renderer
        if not has_fill and rng.random() < 0.15:
            line_renderer = replace(renderer, color=_sample_text_color(rng))
        y = top + line_index * renderer.size * renderer.leading
        line_renderer.draw(canvas, [line], (left, y))
    return height


def generate_clean_sample(rng: np.random.Generator, name: str, system_fonts: bool = True) -> Sample:
    """Generate a page crop at 75 to 300 dpi, with colors and graphics that a model must preserve.

    Args:
        rng: The random generator.
        name: The sample name.
        system_fonts: Whether to include the system's fonts.

    Returns:
        A sample with an empty ``PairLabel``.
    """
    page = Image.new('RGB', (_PAGE_SIZE, _PAGE_SIZE), 'white')
    font_size = int(np.exp(rng.uniform(np.log(12), np.log(50))))
    top = -10
    while top < _PAGE_SIZE:
        top += _draw_block(rng, page, top, font_size, system_fonts)
        top += int(font_size * choose_item(rng, (0.3, 0.6, 1, 4)))
    return encode_sample(name, np.asarray(page), vars(PairLabel()))


def generate_degraded_sample(
    rng: np.random.Generator,
    name: str,
    mode: str,
    system_fonts: bool = True,
    held_out: bool = False,
) -> Sample:
    """Generate ten degraded lines of 10-point text at 130 to 300 dpi.

    Args:
        rng: The random generator.
        name: The sample name.
        mode: The enhancement mode, one of ``MODES``.
        system_fonts: Whether to include the system's fonts.
        held_out: Whether to use the fonts, words and overlays reserved for test sets.

    Returns:
        A sample whose ``PairLabel`` has the target image and the transcription.
    """
    font_size = int(rng.integers(18, 43))
    family = sample_font_family(rng, system_fonts, held_out)
    renderer = TextRenderer(family.regular, font_size, leading=rng.uniform(1.2, 1.5))
    text_width = 24 * font_size
    lines = renderer.wrap(sample_prose(rng, 130, held_out), text_width)[:10]
    text_height = _CAP_HEIGHT * font_size
    margin = int(MAX_BORDER_WIDTH * text_height) + 2
    page_size = (text_width + 2 * margin, int(renderer.compute_height(10)) + 2 * margin)
    page = Image.new('RGB', page_size, 'white')
    renderer.draw(ImageDraw.Draw(page), lines, (margin, margin))
    overlay_generator = OverlayGenerator(system_fonts, held_out)
    image, target = degrade_page(np.asarray(page), mode, rng, text_height, overlay_generator)
    return encode_sample(name, image, vars(PairLabel(mode, encode_png(target), '\n'.join(lines))))


def iter_clean_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create the entries of the ``clean-pages`` kind.

    Args:
        options: The synthesis options.

    Returns:
        ``options.count`` entries.
    """
    return options.iter_entries(generate_clean_sample)


def iter_degraded_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create degraded pages for the enhancement mode that ``options.kind`` names.

    Args:
        options: The synthesis options.

    Returns:
        ``options.count`` entries.
    """
    return options.iter_entries(
        generate_degraded_sample, mode=options.kind, held_out=options.held_out
    )
