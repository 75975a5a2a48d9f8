"""Batches pages across sources, and returns the results source by source."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from docmm.errors import InputError, ModelError, NotFoundError, OptionError, PartialResultError
from docmm.io.page_errors import PageErrors, translate_resource_errors
from docmm.io.pages import Page

RECOVERABLE_ERRORS = InputError, OSError, MemoryError
"""The errors that one invalid input can raise. Processing continues with the next input."""

_SOURCE_ERRORS = ModelError, NotFoundError, OptionError  # These would recur on every page.
_MAX_BATCH_BYTES = 100_000_000  # of decoded pixels

type PredictBatch[ResultT] = Callable[[list[Page]], list[ResultT]]
# A source's index, with one of its pages, its decoding error, or None at its end.
type _Item = tuple[int, Page | Exception | None]
# A page with its result or its error, the source's decoding error, or None at its end.
type _Outcome[ResultT] = tuple[Page, ResultT | Exception] | Exception | None


def _iter_batches(sources: Sequence[Iterator[Page]], batch_size: int) -> Iterator[list[_Item]]:
    """Yield each batch as soon as it is full, so that no page is decoded in advance."""
    items: list[_Item] = []
    page_count = byte_count = 0
    for source_index, source in enumerate(sources):
        try:
            for page in source:
                items.append((source_index, page))
                page_count += 1
                byte_count += page.image.nbytes
                if page_count >= batch_size or byte_count > _MAX_BATCH_BYTES:
                    yield items
                    items = []
                    page_count = byte_count = 0
            items.append((source_index, None))
        except RECOVERABLE_ERRORS as error:
            items.append((source_index, error))
        if not page_count:
            yield items
            items = []
    yield items


def _predict_or_capture[ResultT](
    predict_batch: PredictBatch[ResultT], pages: list[Page]
) -> list[ResultT | Exception]:
    """Return each page's result or error. A batch that fails is retried page by page."""
    if len(pages) > 1:
        with suppress(*RECOVERABLE_ERRORS), translate_resource_errors():
            return list(predict_batch(pages))
    outcomes: list[ResultT | Exception] = []
    for page in pages:
        try:
            with translate_resource_errors():
                outcomes += predict_batch([page])
        except RECOVERABLE_ERRORS as error:
            # Its frames and its context would keep the page's intermediate arrays in memory.
            error.__context__ = None
            outcomes.append(error.with_traceback(None))
    return outcomes


def _take_through_next_pages(batches: Iterator[list[_Item]]) -> list[_Item]:
    """Concatenate batches up to and including the first one that has a page."""
    items: list[_Item] = []
    for batch in batches:
        items += batch
        if any(isinstance(item, Page) for _, item in batch):
            break
    return items


def _iter_outcomes[ResultT](
    sources: Sequence[Iterator[Page]],
    predict_batch: PredictBatch[ResultT],
    batch_size: int,
    prefetch: bool,
) -> Iterator[tuple[int, _Outcome[ResultT]]]:
    """Yield each outcome with the index of its source."""
    batches = _iter_batches(sources, batch_size)
    items = next(batches, None)
    while items is not None:
        pages = [item for _, item in items if isinstance(item, Page)]
        # The thread ends before any result is yielded, so it never runs beside the caller's code.
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(_take_through_next_pages, batches) if prefetch else None
            outcomes = iter(_predict_or_capture(predict_batch, pages))
        for source_index, item in items:
            yield source_index, (item, next(outcomes)) if isinstance(item, Page) else item
        items = future.result() if future and future.result() else next(batches, None)


class _SourceResults[ResultT](Iterator[tuple[Page, ResultT]]):
    """The outcomes of one source, taken from the stream that all sources share."""

    def __init__(
        self,
        outcomes: Iterator[tuple[int, _Outcome[ResultT]]],
        source_index: int,
    ) -> None:
        self._outcomes = (outcome for index, outcome in outcomes if index == source_index)
        self._errors = PageErrors()
        self._has_results = False
        self._is_exhausted = False
        self.is_abandoned = False

    def __next__(self) -> tuple[Page, ResultT]:
        if self._is_exhausted:
            raise StopIteration
        if self.is_abandoned:
            raise RuntimeError("read each input's results before asking for the next input")
        while isinstance(outcome := next(self._outcomes), tuple):
            page, result = outcome
            if not isinstance(result, Exception):
                self._has_results = True
                return page, result
            if not isinstance(result, InputError) or isinstance(result, _SOURCE_ERRORS):
                self._is_exhausted = True
                raise result
            self._errors.add(result, page.index if page.container else None)
        self._is_exhausted = True
        if isinstance(outcome, PartialResultError):
            self._errors.add(InputError(str(outcome), outcome.option), None)
        elif outcome:
            raise outcome
        self._errors.raise_errors(self._has_results)
        raise StopIteration


def iter_batched_results[ResultT](
    sources: Sequence[Generator[Page, None, None]],
    predict_batch: PredictBatch[ResultT],
    batch_size: int,
    prefetch: bool = False,
) -> Iterator[Iterator[tuple[Page, ResultT]]]:
    """Run ``predict_batch`` on batches of pages that are drawn across ``sources``.

    Args:
        sources: The pages of each input.
        predict_batch: Returns one result for each page.
        batch_size: The maximum page count of a batch.
        prefetch: Decode the next batch on another thread during each prediction.

    Yields:
        One iterator of ``(page, result)`` for each source. It raises that source's error, or
        after its other pages a ``PartialResultError`` that names the pages that failed. Advancing
        the outer iterator closes the previous source.
    """
    outcomes = _iter_outcomes(sources, predict_batch, batch_size, prefetch)
    for source_index, source in enumerate(sources):
        results = _SourceResults(outcomes, source_index)
        yield results
        results.is_abandoned = True
        source.close()
