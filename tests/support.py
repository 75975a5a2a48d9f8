"""Builders that several test files use."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from docmm.imaging.text_rendering import TextRenderer, list_font_families
from docmm.structures import Cell, Table

ROOT = Path(__file__).parents[1]
LGPMA_TINY = ROOT / 'configs/table/lgpma/lgpma_tiny_9e_pubtables.py'
LGPMA_PAPER = ROOT / 'configs/table/lgpma/lgpma_r50-fpn_12e_pubtabnet.py'
CONFIGS = sorted(
    path for path in ROOT.glob('configs/*/*/*.py') if '_base_' not in str(path.relative_to(ROOT))
)

TEXTS = [
    ['Item', 'Quantity', 'Price', 'Total'],
    ['Copper wire', '12', '3.50', '42.00'],
    ['Steel bolt', '200', '0.25', '50.00'],
    ['Glass panel', '4', '18.75', '75.00'],
    ['Oak board', '16', '9.10', '145.60'],
]


def run_python(*args, **options):
    """Run Python in a new process, and return what it printed. It must succeed."""
    process = subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, **options
    )
    assert process.returncode == 0, process.stdout[-2000:] + process.stderr[-3000:]
    return process.stdout


def get_layout(table):
    return [(cell.row, cell.column, cell.rowspan, cell.colspan) for cell in table.cells]


def get_text_rows(cells):
    """The texts of cells, given as dicts, row by row."""
    rows = sorted({cell['row'] for cell in cells})
    return [[cell['text'] for cell in cells if cell['row'] == row] for row in rows]


def assert_cells_tile_grid(table):
    grid = table.to_grid()  # raises if cells overlap
    assert (grid >= 0).all()
    assert get_layout(table) == sorted(get_layout(table))


def make_random_table(rng, rows, columns, blanks=0.15):
    """A label with merged and blank cells, in which every row and column has a plain cell."""
    is_occupied = np.zeros((rows, columns), bool)
    cells = []
    for index in range(max(rows, columns)):
        is_occupied[index % rows, index % columns] = True
        cells.append(Cell(index % rows, index % columns, text='kept'))
    for row, column in np.ndindex(rows, columns):
        rowspan, colspan = rng.integers(1, 4, 2).tolist() if rng.random() < 0.25 else (1, 1)
        rowspan = 1 if row == 0 else min(rowspan, rows - row)
        cell = Cell(row, column, rowspan, min(colspan, columns - column))
        if is_occupied[cell.slots].any():
            cell = Cell(row, column)
        if not is_occupied[cell.slots].any():
            is_occupied[cell.slots] = True
            cell.text = '' if rng.random() < blanks else f'r{row}c{column}'
            cells.append(cell)
    xs = np.cumsum([10, *rng.uniform(40, 120, columns)])
    ys = np.cumsum([10, *rng.uniform(20, 45, rows)])
    for cell in cells:
        cell.header = cell.row == 0
        if cell.text:
            left, top, right, bottom = rng.uniform((4, 3, 4, 3), (14, 6, 14, 6)).tolist()
            x2 = xs[cell.column + cell.colspan]
            y2 = ys[cell.row + cell.rowspan]
            cell.bbox = tuple(
                map(float, (xs[cell.column] + left, ys[cell.row] + top, x2 - right, y2 - bottom))
            )
    return Table.from_cells(cells)


def make_sans_renderer(size):
    return TextRenderer(
        next(f.regular for f in list_font_families(False) if f.regular.endswith('DejaVuSans.ttf')),
        size,
    )


def draw_grid(texts=TEXTS, size=18, width=8):
    """A ruled table with a shaded header, and its words."""
    step_x = width * size
    step_y = 2 * size
    margin = 12
    shape = 2 * margin + step_x * len(texts[0]), 2 * margin + step_y * len(texts)
    image = Image.new('RGB', shape, 'white')
    words = []
    canvas = ImageDraw.Draw(image)
    for row, column in np.ndindex(len(texts), len(texts[0])):
        x = margin + column * step_x
        y = margin + row * step_y
        canvas.rectangle((x, y, x + step_x, y + step_y), 'white' if row else (220,) * 3, 'black')
        words += make_sans_renderer(size).draw(
            canvas, [texts[row][column]], (x + size / 2, y + 0.4 * size)
        )
    return image, words


def encode_image(image, kind='PNG', **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def make_table_pdf(texts=TEXTS, turn=0, page_rotation=0, pages=1):
    """A PDF with a text layer. ``turn`` rotates the content, and ``page_rotation`` the page."""
    import pypdfium2 as pdfium

    lines = [
        f'{x} {y} 90 20 re S'
        for x in range(0, 90 * len(texts[0]), 90)
        for y in range(0, -20 * len(texts), -20)
    ]
    for row, column in np.ndindex(len(texts), len(texts[0])):
        text = texts[row][column].replace('(', r'\(').replace(')', r'\)')
        lines.append(f'BT /F 10 Tf {90 * column + 5} {6 - 20 * row} Td ({text}) Tj ET')
    cos = round(np.cos(np.radians(turn)))
    sin = round(np.sin(np.radians(turn)))
    content = f'{cos} {sin} {-sin} {cos} 306 396 cm 1 0 0 1 -180 40 cm 0.5 w\n' + '\n'.join(lines)
    page = (
        f'<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Rotate {page_rotation}/Contents 3 0 R'
        '/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>'
    )
    objects = [
        '<</Type/Catalog/Pages 2 0 R>>',
        f'<</Type/Pages/Count {pages}/Kids[{" ".join(f"{4 + n} 0 R" for n in range(pages))}]>>',
        f'<</Length {len(content)}>>stream\n{content}\nendstream',
        *[page] * pages,
    ]
    body = ''.join(f'{number} 0 obj\n{text}\nendobj\n' for number, text in enumerate(objects, 1))
    stream = io.BytesIO()  # pdfium adds the cross-reference table
    pdfium.PdfDocument(f'%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF'.encode()).save(stream)
    return stream.getvalue()
