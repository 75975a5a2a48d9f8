"""Font discovery, line wrapping and text rendering with word boxes."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from docmm.structures import Word

type Color = tuple[int, int, int]

# Extent of a word box above and below the baseline, in ems, as in a PDF text layer.
ASCENT = 0.9
DESCENT = 0.25

MONOSPACE_FONT_PATTERN = '.*(mono|courier|typewriter)'
"""Matches the names of font families that resemble a receipt printer's."""

_REQUIRED_CHARACTERS = 'AZaz09$%()[]-.,/:<±'
# Fonts that map the code points of `_REQUIRED_CHARACTERS` to other glyphs.
_SYMBOL_FONT_PATTERN = re.compile(
    '^cm(?!u)|symbol|dingbat|math|initial|keyboard|emoji|d050|z003|resort'
)
# Font families that the generators reserve for test sets.
_HELD_OUT_FONT_PATTERN = re.compile('stix|caladea|carlito|charis|lato|p052')


@dataclass(frozen=True)
class FontFamily:
    """The font files of one family.

    Attributes:
        name: The family name in lowercase.
        regular: Path of the regular font.
        bold: Path of the bold font, or of the regular font if the family has none.
        italic: Path of the italic or oblique font, or of the regular font if the family has none.
    """

    name: str
    regular: str
    bold: str
    italic: str


@cache
def list_font_families(system_fonts: bool = True) -> list[FontFamily]:
    """List the available Latin font families.

    Args:
        system_fonts: Whether to include the system's fonts in addition to matplotlib's.

    Returns:
        The families, sorted by name.
    """
    import matplotlib
    from matplotlib import font_manager, ft2font

    paths = sorted(map(str, (Path(matplotlib.get_data_path()) / 'fonts/ttf').glob('*.ttf')))
    if system_fonts:
        paths += sorted(font_manager.findSystemFonts())
    style_paths_by_family: dict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        try:
            font = ft2font.FT2Font(path)
        except (OSError, RuntimeError):
            continue
        name = font.family_name.lower()
        is_latin = all(font.get_char_index(ord(char)) for char in _REQUIRED_CHARACTERS)
        if is_latin and not _SYMBOL_FONT_PATTERN.search(name):
            style_paths_by_family[name].setdefault(font.style_name.lower(), path)
    families = []
    for name, style_paths in sorted(style_paths_by_family.items()):
        regular = style_paths.get('regular') or style_paths.get('book') or style_paths.get('roman')
        if regular:
            italic = style_paths.get('italic') or style_paths.get('oblique') or regular
            families.append(FontFamily(name, regular, style_paths.get('bold', regular), italic))
    return families


@cache
def _filter_font_families(
    system_fonts: bool, held_out: bool | None, name_pattern: str
) -> list[FontFamily]:
    return [
        family
        for family in list_font_families(system_fonts)
        if held_out in (None, bool(_HELD_OUT_FONT_PATTERN.search(family.name)))
        and re.match(name_pattern, family.name)
    ]


def sample_font_family(
    rng: np.random.Generator,
    system_fonts: bool,
    held_out: bool | None = None,
    name_pattern: str = '',
) -> FontFamily:
    """Sample a font family uniformly.

    Args:
        rng: The random generator.
        system_fonts: Whether to include the system's fonts in addition to matplotlib's.
        held_out: True for the families reserved for test sets, False for the others, None for all.
        name_pattern: A regular expression for the family name. It is ignored if no name matches.

    Returns:
        The family.
    """
    families = _filter_font_families(system_fonts, held_out, name_pattern)
    if not families:
        families = _filter_font_families(system_fonts, held_out, '')
    return families[rng.integers(len(families))]


@cache
def _read_font_coverage(path: str) -> tuple[set[str], bool]:
    """Return the font's character set, and whether it renders lowercase letters as capitals."""
    from matplotlib.ft2font import FT2Font

    font = _load_font(path, 50)
    # Both are relative to the baseline, and so negative.
    lowercase_top = font.getbbox('x', anchor='ls')[1]
    uppercase_top = font.getbbox('X', anchor='ls')[1]
    return set(map(chr, FT2Font(path).get_charmap())), lowercase_top < 0.95 * uppercase_top


@lru_cache(maxsize=1024)
def _load_font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=1 << 16)
def _measure_word_width(path: str, size: int, word: str) -> float:
    return _load_font(path, size).getlength(word)


@dataclass(frozen=True)
class TextRenderer:
    """Measures, wraps and draws text in one font.

    Attributes:
        path: The font file.
        size: The font size in pixels per em.
        color: The text color, as RGB or as a gray level.
        leading: The distance between baselines, in ems.
    """

    path: str
    size: int
    color: Color | int = (0, 0, 0)
    leading: float = 1.2

    def measure_width(self, line: str) -> float:
        """Measure the advance width of a line.

        Args:
            line: Text without newlines.

        Returns:
            The width in pixels.
        """
        words_and_spaces = line.replace(' ', '\0 \0').split('\0')
        return sum(_measure_word_width(self.path, self.size, part) for part in words_and_spaces)

    def normalize_text(self, text: str) -> str:
        """Convert text to the transcription of its rendering in this font.

        Args:
            text: The text to render.

        Returns:
            The text, in uppercase for an all-capitals font. Empty if the font lacks a character.
        """
        charset, is_all_capitals = _read_font_coverage(self.path)
        text = text.upper() if is_all_capitals else text
        return text if charset.issuperset(text) else ''

    def compute_height(self, line_count: int) -> float:
        """Compute the height of a text block.

        Args:
            line_count: The number of lines.

        Returns:
            The height in pixels.
        """
        return self.size * (ASCENT + DESCENT + self.leading * (line_count - 1))

    def wrap(self, text: str, max_width: float) -> list[str]:
        """Break text at newlines, and between words where a line would exceed ``max_width``.

        Args:
            text: The text to wrap.
            max_width: The line width in pixels. A single word may exceed it.

        Returns:
            The lines.
        """
        lines = []
        for paragraph in text.splitlines():
            line = ''
            for word in paragraph.split():
                if line and self.measure_width(f'{line} {word}') > max_width:
                    lines.append(line)
                    line = ''
                line = f'{line} {word}'.lstrip()
            lines.append(line)
        return lines

    def draw(
        self,
        canvas: ImageDraw.ImageDraw,
        lines: list[str],
        origin: tuple[float, float],
        width: float = 0,
        align: float = 0,
    ) -> list[Word]:
        """Draw a text block.

        Args:
            canvas: The drawing context.
            lines: The lines of the block.
            origin: The block's top left corner as ``(x, y)`` in canvas pixels.
            width: The width in pixels within which lines are aligned.
            align: 0 for left, 0.5 for center, 1 for right.

        Returns:
            The words, with boxes in canvas pixels.
        """
        words = []
        for line_index, line in enumerate(lines):
            x = round(origin[0] + align * (width - self.measure_width(line)))
            baseline = round(origin[1] + self.size * (ASCENT + line_index * self.leading))
            font = _load_font(self.path, self.size)
            canvas.text((x, baseline), line, self.color, font, anchor='ls')
            top = baseline - ASCENT * self.size
            bottom = baseline + DESCENT * self.size
            left = float(x)
            for word in line.split():
                right = left + self.measure_width(word)
                words.append(Word.from_box((left, top, right, bottom), word))
                left = right + self.measure_width(' ')
        return words

    def render_mask(self, line: str) -> np.ndarray:
        """Render a line as a coverage mask.

        Args:
            line: Text without newlines.

        Returns:
            A uint8 array of shape ``(height, width)``, one line high, where 255 is full coverage.
        """
        image = Image.new('L', (int(self.measure_width(line)) + 2, int(self.compute_height(1)) + 1))
        origin = (1, round(self.size * ASCENT))
        ImageDraw.Draw(image).text(origin, line, 255, _load_font(self.path, self.size), anchor='ls')
        return np.array(image)
