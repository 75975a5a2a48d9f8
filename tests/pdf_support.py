"""Builders of PDF files from content streams."""

import io

import pypdfium2 as pdfium

from docmm.io.pages import read_pages


def show_text(text, x=20, y=100, size=10, state='', font='F'):
    """Return the operators that draw ``text``, after the graphics operators ``state``."""
    escaped = text.replace('(', r'\(').replace(')', r'\)')
    return f'q {state} BT /{font} {size} Tf {x} {y} Td ({escaped}) Tj ET Q\n'


def _make_stream(content, entries=''):
    return f'<<{entries}/Length {len(content)}>>stream\n{content}\nendstream'


def make_pdf(content, mapping=None, form='', annotations=(), rotation=0):
    """Build a page of 400x200 points.

    The resources are the fonts ``F`` (Helvetica) and ``M`` (Helvetica with ``mapping`` as its
    ToUnicode map), the graphics states ``Clear`` and ``Faint``, the disabled optional content
    group ``Off``, and the form XObject ``X`` with the content ``form``. ``X`` is object 7.
    """
    pairs = [
        f'<{ord(code):02x}><{text.encode("utf-16-be").hex()}>'
        for code, text in (mapping or {}).items()
    ]
    cmap = (
        'begincmap 1 begincodespacerange <00><ff> endcodespacerange '
        f'{len(pairs)} beginbfchar {" ".join(pairs)} endbfchar endcmap'
    )
    font = '/Type/Font/Subtype/Type1/BaseFont/Helvetica'
    references = ' '.join(f'{9 + index} 0 R' for index in range(len(annotations)))
    objects = [
        '<</Type/Catalog/Pages 2 0 R/OCProperties<</OCGs[5 0 R]/D<</OFF[5 0 R]>>>>'
        f'/AcroForm<</Fields[{references}]/DR 8 0 R/DA(/F 10 Tf 0 g)>>>>',
        '<</Type/Pages/Count 1/Kids[3 0 R]>>',
        f'<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Rotate {rotation}/Contents 4 0 R'
        f'/Resources 8 0 R/Annots[{references}]>>',
        _make_stream(content),
        '<</Type/OCG/Name(Off)>>',
        _make_stream(cmap),
        _make_stream(form, '/Subtype/Form/BBox[0 0 400 200]/Resources 8 0 R'),
        f'<</Font<</F<<{font}>>/M<<{font}/ToUnicode 6 0 R>>>>/Properties<</Off 5 0 R>>'
        '/ExtGState<</Clear<</ca 0>>/Faint<</ca 0.3>>>>/XObject<</X 7 0 R>>>>',
        *[f'<</Type/Annot{entries}>>' for entries in annotations],
    ]
    body = ''.join(f'{number} 0 obj\n{text}\nendobj\n' for number, text in enumerate(objects, 1))
    stream = io.BytesIO()  # PDFium adds the cross-reference table.
    data = f'%PDF-1.5\n{body}trailer<</Root 1 0 R>>\n%%EOF'.encode('latin-1')
    pdfium.PdfDocument(data).save(stream)
    return stream.getvalue()


def read_page(content, dpi=200, **options):
    """Decode the page of :func:`make_pdf`, with its text layer."""
    (page,) = read_pages(make_pdf(content, **options), dpi, with_text_layer=True)
    return page
