"""The decoded page, and the interface of the decoder of one file."""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from docmm.errors import InputError
from docmm.structures import Word

MAX_PIXELS = 80_000_000
"""A larger image is rejected before it is decoded, and a larger PDF page is rendered smaller. An A3
page at 600 dpi has 70 million pixels."""

PDFIUM_LOCK = threading.RLock()
"""Hold it during every use of PDFium, which is not thread-safe even across documents."""


@dataclass
class Page:
    """A decoded page.

    Attributes:
        index: The zero-based page index in the file.
        image: uint8 RGB of shape ``(height, width, 3)``.
        text_layer: The embedded words of a PDF page in pixels of ``image``, if they were requested.
        dpi: The ``(x, y)`` resolution, if the file specifies one.
        container: ``pdf``, ``tiff`` for a page of any multi-page image, or None.
        warnings: Messages for the user about the decoding of this page.
        source: The path or the bytes of the PDF that contains this page. None for an image.
        password: The password that opened that PDF, or None if it needs none.
        pixel_aspect_ratio: A pixel's width divided by its height: 0.48 in a fax of 204x98 dpi.
    """

    index: int
    image: np.ndarray
    text_layer: list[Word] = field(default_factory=list)
    dpi: tuple[float, float] | None = None
    container: str | None = None
    warnings: list[str] = field(default_factory=list)
    source: Path | bytes | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    pixel_aspect_ratio: float = 1.0


class PageDecoder(ABC):
    """Decodes the pages of one open file.

    Attributes:
        page_count: The number of pages that the file is known to have.
        truncation_error: Set if the file ends before its list of pages does.
    """

    page_count: int
    truncation_error: InputError | None = None

    @abstractmethod
    def decode_page(self, index: int) -> Page:
        """Decode one page.

        Args:
            index: The zero-based page index.

        Returns:
            The page.

        Raises:
            InputError: This page cannot be decoded. Other pages may still be.
        """

    @abstractmethod
    def close(self) -> None:
        """Release the decoder's memory. The caller closes the stream."""
