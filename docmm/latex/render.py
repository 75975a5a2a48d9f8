"""Formula rendering with TeX, or with matplotlib's mathtext, which supports fewer commands."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from docmm.errors import LimitExceededError

from .normal_form import join_tokens
from .symbols import SUPPORTED_TOKENS

MATHTEXT_FONTS = ('cm', 'stix', 'dejavuserif', 'dejavusans', 'stixsans')
_TEX_FONTS = ('mathptmx', 'mathpazo', 'txfonts', 'pxfonts')
_TIMEOUT_SECONDS = 300


@cache
def list_tex_fonts() -> list[str]:
    """List the values of ``font`` that :func:`render_tex` supports on this machine.

    Returns:
        An empty string for TeX's default font, followed by the installed font packages. The list
        is empty if TeX or dvipng is not installed.
    """
    if not all(map(shutil.which, ('latex', 'dvipng', 'kpsewhich'))):
        return []
    command = ['kpsewhich', *(f'{name}.sty' for name in _TEX_FONTS)]
    package_paths = subprocess.run(command, capture_output=True, text=True).stdout
    # All or none: mathptmx and mathpazo ship with LaTeX, but their font files ship with txfonts.
    return ['', *_TEX_FONTS] if package_paths.count('.sty') == len(_TEX_FONTS) else ['']


def _run_tex_program(directory: Path, *command: str) -> None:
    """Run ``command`` in ``directory``, with TeX's file access in its paranoid mode."""
    environment = os.environ | {'openin_any': 'p', 'openout_any': 'p', 'max_print_line': '1000'}
    try:
        subprocess.run(
            command,
            cwd=directory,
            env=environment,
            input=b'',
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise LimitExceededError(
            f'{command[0]} timed out after {_TIMEOUT_SECONDS} seconds'
        ) from None


def _parse_tex_errors(log: str) -> dict[int, str]:
    """Return the first error in the ``log`` for each formula that has one, by formula index."""
    sections = re.split(r'\nformula (\d+)\n', log)
    return {
        int(index): f'TeX: {match[1]}'
        for index, section in zip(sections[1::2], sections[2::2], strict=True)
        if (match := re.search(r'^! (.*)', section, re.MULTILINE))
    }


def render_tex(
    formulas: Sequence[Sequence[str]], font: str = '', dpi: int = 200, inline: bool = False
) -> list[np.ndarray | str]:
    """Render formulas in 12-point type with TeX.

    Only supported tokens are passed to TeX. One run renders all the formulas, because start-up
    takes much longer than rendering.

    Args:
        formulas: The tokens of each formula.
        font: An item of :func:`list_tex_fonts`.
        dpi: The resolution, in pixels per inch.
        inline: Use text style instead of display style.

    Returns:
        For each formula, an error message or a tightly cropped grayscale image, dark on white,
        uint8 of shape ``(height, width)``.

    Raises:
        LimitExceededError: TeX or dvipng timed out.
    """
    errors = {
        index: f'unknown symbol {min(unknown_tokens)}'
        for index, tokens in enumerate(formulas)
        if (unknown_tokens := set(tokens) - SUPPORTED_TOKENS)
    }
    style = r'\textstyle' if inline else r'\displaystyle'
    lines = [
        rf'\documentclass[12pt]{{article}}\usepackage{{amsmath,amssymb,{font}}}\begin{{document}}'
    ]
    lines += [
        rf'\typeout{{formula {index}}}\count0={index}'
        rf'\shipout\hbox{{${style} {join_tokens(tokens)}$}}'
        for index, tokens in enumerate(formulas)
        if index not in errors
    ]
    lines.append(r'\end{document}')
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (directory / 'all.tex').write_text('\n'.join(lines))
        _run_tex_program(
            directory, 'latex', '-no-shell-escape', '-interaction=batchmode', 'all.tex'
        )
        dvipng_options = ['-q', '-T', 'tight', '-z', '1', '-D', str(dpi), '--dvinum']
        _run_tex_program(directory, 'dvipng', *dvipng_options, '-o', '%d.png', 'all.dvi')
        errors |= _parse_tex_errors((directory / 'all.log').read_text('latin-1'))
        results: list[np.ndarray | str] = []
        for index in range(len(formulas)):
            path = directory / f'{index}.png'
            if index in errors or not path.exists():
                results.append(errors.get(index, 'TeX produced no image'))
            else:
                with Image.open(path) as image:
                    results.append(np.asarray(image.convert('L')))
        return results


def render_mathtext(tokens: Sequence[str], font: str = 'cm', dpi: int = 200) -> np.ndarray | str:
    """Render one formula in 12-point type with matplotlib.

    Args:
        tokens: The formula.
        font: An item of :data:`MATHTEXT_FONTS`.
        dpi: The resolution, in pixels per inch.

    Returns:
        An error message or an image, as for :func:`render_tex`.
    """
    from matplotlib.font_manager import FontProperties
    from matplotlib.mathtext import MathTextParser

    latex = join_tokens([token for token in tokens if token != r'\displaystyle'])
    latex = latex.replace(r'\operatorname*{lim}', r'\lim ')
    latex = latex.replace(r'\operatorname*', r'\operatorname')
    try:
        font_properties = FontProperties(size=12, math_fontfamily=font)
        raster = MathTextParser('agg').parse(f'${latex}$', dpi, font_properties)
    except (ValueError, RecursionError):
        return 'mathtext cannot render this formula; install TeX and dvipng'
    return 255 - np.asarray(raster.image)
