"""The fonts, colors, ruling lines and alignment of synthetic tables."""

import colorsys
from dataclasses import dataclass

import numpy as np

from docmm.imaging.text_rendering import Color, FontFamily, sample_font_family

from .phrases import choose_item

_RULINGS = ('grid',) * 4 + ('rows', 'rows', 'header', 'header', 'columns', 'frame', 'none')


@dataclass
class TableStyle:
    """The appearance of a table. Alignments run from 0 (left or top) to 1 (right or bottom).

    Attributes:
        font_size: In pixels per em.
        leading: The distance between baselines, in ems.
        padding: The horizontal and vertical cell padding on each side, in ems.
        ruling: ``grid``, ``rows``, ``columns``, ``header`` (three lines), ``frame`` or ``none``.
        rule_width: The width of ruling lines in pixels.
        stripe_fill: The fill color of every other body row.
        header_align: The alignment of headings, or None for that of their columns.
    """

    font_family: FontFamily
    font_size: int
    leading: float
    padding: tuple[float, float]
    ruling: str
    rule_width: int
    background_color: Color
    text_color: Color
    rule_color: Color
    header_fill: Color | None
    header_text_color: Color
    stripe_fill: Color | None
    has_bold_header: bool
    numeric_align: float
    header_align: float | None
    vertical_align: float


def convert_hls_to_rgb(hue: float, lightness: float, saturation: float) -> Color:
    """Convert an HLS color to 8-bit RGB.

    Args:
        hue: In [0, 1].
        lightness: In [0, 1].
        saturation: In [0, 1].

    Returns:
        ``(red, green, blue)`` in [0, 255].
    """
    red, green, blue = colorsys.hls_to_rgb(hue, lightness, saturation)
    return round(255 * red), round(255 * green), round(255 * blue)


def sample_table_style(
    rng: np.random.Generator,
    table_type: str,
    font_size: int,
    system_fonts: bool,
    white_background: bool,
    held_out: bool | None,
) -> TableStyle:
    """Sample the appearance of a table.

    Args:
        rng: The random generator.
        table_type: One of ``TABLE_TYPES``.
        font_size: In pixels per em.
        system_fonts: Whether to include the system's fonts.
        white_background: Whether to exclude the tinted and dark themes.
        held_out: True for the fonts reserved for test sets, False for the others, None for all.

    Returns:
        The style.
    """
    hue = rng.random()
    theme_saturation = choose_item(rng, (0, rng.uniform(0.2, 0.8)))
    theme = 'white'
    if not white_background:
        theme = choose_item(rng, ('white',) * 7 + ('tinted', 'tinted', 'dark'))
    is_spreadsheet = table_type == 'spreadsheet'

    def sample_color(
        min_contrast: float, max_contrast: float, saturation: float = theme_saturation
    ) -> Color:
        """Sample a theme color. Contrast 0 is the background and 1 is the foreground."""
        contrast = rng.uniform(min_contrast, max_contrast)
        lightness = 0.1 + 0.9 * contrast if theme == 'dark' else 1 - contrast
        return convert_hls_to_rgb(hue, lightness, saturation)

    ruling = choose_item(rng, _RULINGS)
    if is_spreadsheet:
        ruling = 'grid'
    background_color = sample_color(0, 0 if theme == 'white' else 0.08)
    text_color = sample_color(0.78, 1, theme_saturation / 3)
    header_style = choose_item(rng, ('plain', 'plain', 'light', 'inverted'))
    stripe_fill = sample_color(0.09, 0.2) if rng.random() < 0.25 else None
    has_light_rules = is_spreadsheet or rng.random() < 0.3
    rule_color = sample_color(0.17, 0.35, 0) if has_light_rules else sample_color(0.5, 1)
    font_family = sample_font_family(rng, system_fonts, held_out)
    leading = rng.uniform(1.12, 1.35)
    min_padding_x = 0.25 if ruling in ('grid', 'columns') else 0.55
    padding_x = rng.uniform(min_padding_x, choose_item(rng, (0.8, 1.2, 2.5)))
    padding_y = rng.uniform(0.08, choose_item(rng, (0.25, 0.45, 0.9)))
    rule_width = max(1, round(font_size * rng.uniform(0.03, 0.11)))
    header_fills = {
        'plain': None,
        'light': sample_color(0.1, 0.3),
        'inverted': sample_color(0.55, 0.9),
    }
    numeric_alignments = (0, 0.5, 1) if table_type in ('results', 'prose') else (1, 1, 1, 0.5)
    return TableStyle(
        font_family=font_family,
        font_size=font_size,
        leading=leading,
        padding=(padding_x, padding_y),
        ruling=ruling,
        rule_width=rule_width,
        background_color=background_color,
        text_color=text_color,
        rule_color=background_color if stripe_fill and ruling == 'columns' else rule_color,
        header_fill=header_fills[header_style],
        header_text_color=background_color if header_style == 'inverted' else text_color,
        stripe_fill=stripe_fill,
        has_bold_header=rng.random() < 0.7,
        numeric_align=choose_item(rng, numeric_alignments),
        header_align=choose_item(rng, (None, None, 0.5, 0.5, 0)),
        vertical_align=choose_item(rng, (0, 0, 0.5, 0.5, 1 if is_spreadsheet else 0)),
    )
