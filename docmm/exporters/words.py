"""Pages of words as plain text and as hOCR."""

from collections.abc import Iterable, Sequence
from html import escape

from docmm import __version__
from docmm.structures import Word
from docmm.structures.results import PageResult
from docmm.structures.word import compute_enclosing_box

from .base import Exporter
from .tables import VISIBLE_CONTROL_CHARACTERS

type Lines = Sequence[Sequence[Word]]

_HOCR_TEMPLATE = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml">
<head>
<title>docmm</title>
<meta http-equiv="Content-Type" content="text/html; charset=utf-8"/>
<meta name="ocr-system" content="docmm {version}"/>
<meta name="ocr-capabilities" content="ocr_page ocr_line ocrx_word ocrp_poly ocrp_wconf"/>
</head>
<body>
{body}</body>
</html>
"""


def to_text(pages: Iterable[Lines]) -> bytes:
    """Render words as plain text.

    Args:
        pages: The lines of each page, in reading order.

    Returns:
        UTF-8, with a form feed between pages.
    """
    texts = (
        ''.join(
            ' '.join(word.text for word in line).translate(VISIBLE_CONTROL_CHARACTERS) + '\n'
            for line in lines
        )
        for lines in pages
    )
    return '\f'.join(texts).encode()


def _format_coordinates(values: Iterable[float] | None) -> str:
    return ' '.join(str(round(value)) for value in values or ())


def _format_hocr_word(word: Word) -> str:
    bbox = _format_coordinates(word.bbox)
    title = f'bbox {bbox}; poly {_format_coordinates(word.polygon)}; x_wconf {100 * word.score:.0f}'
    text = escape(word.text.translate(VISIBLE_CONTROL_CHARACTERS))
    return f'<span class="ocrx_word" title="{title}">{text}</span>'


def to_hocr(pages: Iterable[tuple[int, int, int, Lines]]) -> bytes:
    """Render words as hOCR.

    Args:
        pages: The index, width, height and lines of each page, in pixels.

    Returns:
        An XHTML document in UTF-8.
    """
    rows = []
    for index, width, height, lines in pages:
        title = f'bbox 0 0 {width} {height}; ppageno {index}'
        rows.append(f'<div class="ocr_page" id="page_{index + 1}" title="{title}">')
        for line in lines:
            box = _format_coordinates(compute_enclosing_box(word.bbox for word in line))
            words = ' '.join(map(_format_hocr_word, line))
            rows.append(f'<span class="ocr_line" title="bbox {box}">{words}</span>')
        rows.append('</div>')
    body = ''.join(f'{row}\n' for row in rows)
    return _HOCR_TEMPLATE.format(version=__version__, body=body).encode()


def _export_text(results: Sequence[PageResult[Lines]]) -> dict[str, bytes]:
    return {'.txt': to_text(result.content for result in results)}


def _export_hocr(results: Sequence[PageResult[Lines]]) -> dict[str, bytes]:
    pages = ((result.index, result.width, result.height, result.content) for result in results)
    return {'.hocr': to_hocr(pages)}


WORD_EXPORTERS: dict[str, Exporter[Lines]] = {'txt': _export_text, 'hocr': _export_hocr}
