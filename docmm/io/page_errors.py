"""Collects the errors of single pages, so that the other pages of a file are still processed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from docmm.errors import InputError, LimitExceededError, PartialResultError

# ONNX Runtime and torch identify an allocation failure only by its message.
_ALLOCATION_FAILURE_PATTERN = (
    r"bad.alloc|failed to allocate|can't allocate memory|out of memory|insufficient memory"
)


@contextmanager
def translate_resource_errors() -> Iterator[None]:
    """Convert the failures that one page can cause in a native library to ``InputError``.

    Raises:
        LimitExceededError: An allocation failed in Python, OpenCV, ONNX Runtime or torch.
        InputError: OpenCV rejected the page, as it does if a side exceeds its limit.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or re.search(
            _ALLOCATION_FAILURE_PATTERN, str(error), re.IGNORECASE
        ):
            raise LimitExceededError('out of memory') from None
        if isinstance(error, cv2.error):
            raise InputError(f'OpenCV failed: {" ".join(str(error).split())}') from None
        raise


class PageErrors:
    """The errors of the pages of one file."""

    def __init__(self) -> None:
        self._first_error: InputError | None = None
        self._page_numbers_by_cause: dict[str, list[int]] = {}

    def add(self, error: InputError, page_index: int | None) -> None:
        """Record an error, without its traceback, whose frames would keep the page in memory.

        Args:
            error: The error.
            page_index: The zero-based index of the page. None if the file has one page, or if the
                message already identifies the pages.
        """
        self._first_error = self._first_error or type(error)(str(error), error.option)
        page_numbers = self._page_numbers_by_cause.setdefault(str(error), [])
        if page_index is not None:
            page_numbers.append(page_index + 1)

    def raise_errors(self, has_results: bool) -> None:
        """Raise one error that names each failed page and its cause, if any was recorded.

        Args:
            has_results: Whether any page of the file succeeded.

        Raises:
            PartialResultError: Some pages failed, and ``has_results`` is true.
            InputError: All pages failed. The class is that of the first error.
        """
        if self._first_error is None:
            return
        messages = []
        for cause, page_numbers in self._page_numbers_by_cause.items():
            noun = 'page' if len(page_numbers) == 1 else 'pages'
            prefix = f'{noun} {", ".join(map(str, page_numbers))}: ' if page_numbers else ''
            messages.append(prefix + cause)
        error_class = PartialResultError if has_results else type(self._first_error)
        raise error_class('; '.join(messages), self._first_error.option)
