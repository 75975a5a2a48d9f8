"""Tests whether a new result reproduces an existing output file that has no manifest."""

import csv
import io
import json
import re
import zipfile
from typing import Any

import numpy as np
from PIL import Image

from docmm.io.files import encode_png
from docmm.io.inputs import is_visualization

# These describe the run, not the document, and differ between releases.
_IGNORED_KEYS = ('model', 'score', 'source', 'warnings')
_COORDINATE_KEYS = ('bbox', 'polygon', 'width', 'height')
_COORDINATE_TOLERANCE = 0.11  # pixels; results are rounded to 0.1
# pixels; release 0.1.0, whose pages have no `rotation`, resampled the scans of PDFs.
_RESAMPLING_TOLERANCE = 3


def _is_json_reproduced(
    old: Any, new: Any, coordinate_tolerance: float, tolerance: float = 0
) -> bool:
    """Compare JSON values. Objects in ``new`` may have additional keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() <= new.keys() and all(
            _is_json_reproduced(
                value,
                new[key],
                coordinate_tolerance,
                coordinate_tolerance * (key in _COORDINATE_KEYS),
            )
            for key, value in old.items()
            if key not in _IGNORED_KEYS or isinstance(value, dict)  # Such as an extracted field.
        )
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(
            _is_json_reproduced(*pair, coordinate_tolerance, tolerance)
            for pair in zip(old, new, strict=True)
        )
    if isinstance(old, int | float) and isinstance(new, int | float):
        return abs(old - new) <= tolerance
    return old == new


def _read_office_document(content: bytes) -> dict[str, bytes]:
    """Read the members of an XLSX or DOCX file, without their timestamps."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    properties = members.get('docProps/core.xml', b'')
    return members | {'docProps/core.xml': re.sub(rb'\d{4}-\d\d-\d\dT[\d:]+Z', b'', properties)}


def _split_hocr_coordinates(content: bytes) -> tuple[list[bytes], np.ndarray]:
    """Return the markup between coordinates, without versions and scores, and the coordinates."""
    content = re.sub(rb'(name="ocr-system" content="docmm)[^"]*|; x_wconf \d+', rb'\1', content)
    parts = re.split(rb'(?:title="bbox|; poly)((?: -?\d+)+)', content)
    return parts[::2], np.array(b''.join(parts[1::2]).split(), int)


def _is_hocr_reproduced(old_content: bytes, new_content: bytes) -> bool:
    old_markup, old_coordinates = _split_hocr_coordinates(old_content)
    new_markup, new_coordinates = _split_hocr_coordinates(new_content)
    has_version = b'name="ocr-system" content="docmm"' not in old_content
    tolerance = 0 if has_version else _RESAMPLING_TOLERANCE + 1  # They are rounded to integers.
    return old_markup == new_markup and np.allclose(old_coordinates, new_coordinates, 0, tolerance)


def _read_unescaped_cells(content: bytes) -> list[list[str]]:
    """Read a CSV file without the apostrophes before signs, which differ between releases."""
    rows = csv.reader(io.StringIO(content.decode(), newline=''))
    return [[re.sub(r"^(\ufeff?)'(?=\s*[+-])", r'\1', cell) for cell in row] for row in rows]


def is_unmodified_visualization(suffix: str, content: bytes) -> bool:
    """Test whether a file is a visualization that no other program has saved.

    Args:
        suffix: The end of the file's name.
        content: The existing file.

    Returns:
        Whether encoding its pixels as a visualization reproduces ``content``.
    """
    if not is_visualization(suffix):
        return False
    try:
        with Image.open(io.BytesIO(content), formats=['PNG']) as image:
            return encode_png(np.asarray(image)) == content
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False


def is_reproduced(suffix: str, old_content: bytes, new_content: bytes) -> bool:
    """Test whether replacing an output file would lose nothing.

    Args:
        suffix: The end of the file's name, which selects its format.
        old_content: The existing file.
        new_content: The file that the new result has in that format.

    Returns:
        Whether the files are equal, apart from timestamps, versions, scores, warnings, added
        fields, the escaping of signs, and coordinate errors from rounding or resampling.
    """
    try:
        if suffix == '.json':
            old = json.loads(old_content)
            if not (isinstance(old, dict) and old.keys() >= {'schema', 'path', 'pages'}):
                return False
            has_rotation = any('rotation' in page for page in old['pages'])
            tolerance = _COORDINATE_TOLERANCE if has_rotation else _RESAMPLING_TOLERANCE
            return _is_json_reproduced(old, json.loads(new_content), tolerance)
        if suffix == '.hocr':
            return _is_hocr_reproduced(old_content, new_content)
        if suffix.endswith('.csv'):
            return _read_unescaped_cells(old_content) == _read_unescaped_cells(new_content)
        if suffix in ('.xlsx', '.docx'):
            return _read_office_document(old_content) == _read_office_document(new_content)
    except Exception:  # The parsers raise many types on an arbitrary file.
        return False
    return old_content == new_content
