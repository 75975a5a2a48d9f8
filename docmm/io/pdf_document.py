"""Opens PDFs with pikepdf, with the passwords and page indices that PDFium uses."""

import io
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import pikepdf

# Without a handler, `logging` prints each of qpdf's repairs to standard error.
logging.getLogger('pikepdf').addHandler(logging.NullHandler())


def _open_with_password(file: Path | BinaryIO, password: str, **options: Any) -> pikepdf.Pdf:
    """Try ``password`` in UTF-8, and in Latin-1, which PDFium accepts for RC4 and AES-128."""
    if not password.isascii():
        with suppress(pikepdf.PasswordError, UnicodeEncodeError):
            return pikepdf.open(file, password=password.encode('latin-1'), **options)
    return pikepdf.open(file, password=password, **options)


def _find_missing_pages(document: pikepdf.Pdf) -> list[int]:
    """Return the page indices of the entries of the page tree that are not dictionaries."""
    missing_indices = []
    page_count = 0
    visited_ids = set()
    stack: list[Any] = [document.Root.get('/Pages')]
    while stack:
        node = stack.pop()
        if not isinstance(node, pikepdf.Dictionary):
            missing_indices.append(page_count)
            page_count += 1
        elif not isinstance(children := node.get('/Kids'), pikepdf.Array):
            page_count += 1
        elif not node.is_indirect or node.objgen not in visited_ids:
            visited_ids.add(node.objgen)
            stack += reversed(list(children))
    return missing_indices


def open_pdf(source: Path | bytes | BinaryIO, password: str | None = None) -> pikepdf.Pdf:
    """Open a PDF, with a blank page in place of each page object that is missing.

    qpdf alone would drop such a page, and renumber the following ones.

    Args:
        source: A path, the content, or a seekable stream that stays open.
        password: The user or owner password, if the PDF needs one.

    Returns:
        The document, which the caller closes.

    Raises:
        pikepdf.PdfError: The PDF is corrupt.
        pikepdf.PasswordError: ``password`` does not open it.
    """
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    with _open_with_password(file, password or '', inherit_page_attributes=False) as document:
        missing_indices = _find_missing_pages(document)
    document = _open_with_password(file, password or '')
    for index in missing_indices:
        page = pikepdf.Dictionary(Type=pikepdf.Name.Page, MediaBox=[0, 0, 612, 792], Resources={})
        document.pages.insert(min(index, len(document.pages)), pikepdf.Page(page))
    return document


def has_corrupt_content(document: pikepdf.Pdf, index: int) -> bool:
    """Test whether a content stream of a page is missing or cannot be decompressed.

    Args:
        document: A result of :func:`open_pdf`.
        index: The zero-based page index.

    Returns:
        False also if ``document`` has no such page.
    """
    contents: Any = document.pages[index].get('/Contents') if index < len(document.pages) else None
    if contents is None:
        return False
    try:
        for stream in contents if isinstance(contents, pikepdf.Array) else [contents]:
            if not isinstance(stream, pikepdf.Stream):
                return True
            if stream.read_raw_bytes().strip():
                stream.read_bytes()
    except pikepdf.PikepdfError:
        return True
    return False
