"""The base class of inferencers: decoding and batching around one task's predictor."""

import itertools
from abc import abstractmethod
from collections.abc import Container, Generator, Iterator, Sequence
from typing import Any

from docmm.errors import OptionError
from docmm.io.pages import Page, Source, read_pages
from docmm.runtime.threads import get_cpu_count
from docmm.structures.results import PageResult

from .batching import iter_batched_results
from .legibility import make_page_legible, restore_result_scale, scale_user_words
from .orientation import UprightPage, orient_page
from .saving import PageCallback, ResultWriter


class Inferencer[ContentT](ResultWriter[ContentT]):
    """Runs one task on files, bytes or images. ``ContentT`` is the type of a page's prediction.

    Attributes:
        batch_size: The default page count of a batch. None disables batching.
        needs_text_layer: Whether the task reads the embedded words of PDF pages.
        auto_rotate: Whether pages are rotated upright for :meth:`predict_batch`.
        needs_true_pixels: Whether :meth:`predict_batch` gets the decoded colors and aspect ratio,
            and not those of :func:`make_page_legible`.
    """

    batch_size: int | None = None
    auto_rotate = True
    needs_text_layer = False
    needs_true_pixels = False

    @abstractmethod
    def predict_batch(self, pages: Sequence[Page], warnings: Sequence[list[str]]) -> list[ContentT]:
        """Predict the content of each page. A task may add keyword options.

        Args:
            pages: The decoded pages.
            warnings: One list for each page, to which messages for the user are appended.

        Returns:
            One prediction for each page, in pixels of that page.
        """

    def read(
        self, source: Source, dpi: float, pages: Container[int] | None, password: str | None = None
    ) -> Iterator[Page]:
        """Decode a source. The arguments are those of :func:`docmm.io.pages.read_pages`."""
        return read_pages(source, dpi, pages, self.needs_text_layer, password)

    def _read_selected_pages(
        self, source: Source, dpi: float, pages: Container[int] | None, password: str | None
    ) -> Generator[Page, None, None]:
        is_empty = True
        for page in self.read(source, dpi, pages, password):
            is_empty = False
            yield page
        if is_empty:
            raise OptionError('pages selects none of the pages of the input', option='pages')

    def _predict_results(
        self, pages: list[Page], auto_rotate: bool = True, **options: Any
    ) -> list[PageResult[ContentT]]:
        legible_pages = pages if self.needs_true_pixels else list(map(make_page_legible, pages))
        upright_pages = [
            orient_page(page) if auto_rotate and self.auto_rotate else UprightPage.from_page(page)
            for page in legible_pages
        ]
        if options.get('words') is not None:
            (upright,) = upright_pages  # A task that takes words does not batch pages.
            words = scale_user_words(options['words'], pages[0], legible_pages[0])
            options['words'] = upright.map_user_words(words)
        warnings = [list(upright.page.warnings) for upright in upright_pages]
        contents = self.predict_batch(
            [upright.page for upright in upright_pages], warnings, **options
        )
        results = [
            upright.build_result(content, page_warnings)
            for upright, content, page_warnings in zip(
                upright_pages, contents, warnings, strict=True
            )
        ]
        return list(map(restore_result_scale, results, pages, legible_pages))

    def iterate_many(
        self,
        sources: Sequence[Source],
        dpi: float = 200,
        pages: Container[int] | None = None,
        on_page: PageCallback[ContentT] | None = None,
        batch_size: int | None = None,
        password: str | None = None,
        **options: Any,
    ) -> Iterator[Iterator[PageResult[ContentT]]]:
        """Process several sources, in batches that span them.

        Args:
            sources: Paths, the bytes of files, BGR arrays or PIL images.
            dpi: The resolution at which PDF pages are rendered.
            pages: The page indices to process, from 0. By default, all.
            on_page: Called with the source's index, each page and its result.
            batch_size: Overrides the task's default.
            password: The password of encrypted PDFs. Other sources ignore it.
            **options: The task's options, and ``auto_rotate=False`` to read pages as they are.

        Returns:
            One iterator of page results for each source. Consume it before taking the next. It
            raises its source's error, which does not affect the other sources. If only some pages
            fail, it yields the others first, and then raises ``PartialResultError``.
        """

        def iter_results(
            source_index: int, pairs: Iterator[tuple[Page, PageResult[ContentT]]]
        ) -> Iterator[PageResult[ContentT]]:
            for page, result in pairs:
                if on_page:
                    on_page(source_index, page, result)
                yield result

        pairs_by_source = iter_batched_results(
            [self._read_selected_pages(source, dpi, pages, password) for source in sources],
            lambda batch: self._predict_results(batch, **options),
            (batch_size or self.batch_size) if self.batch_size else 1,
            # Reading a text layer takes about a third as long as the prediction.
            prefetch=self.needs_text_layer and get_cpu_count() > 1,
        )
        return itertools.starmap(iter_results, enumerate(pairs_by_source))

    def iterate(self, source: Source, *args: Any, **options: Any) -> Iterator[PageResult[ContentT]]:
        """Process one source lazily. The other arguments are those of :meth:`iterate_many`."""
        return next(self.iterate_many([source], *args, **options))

    def run(self, source: Source, *args: Any, **options: Any) -> list[PageResult[ContentT]]:
        """Return all the page results of :meth:`iterate`, which takes the same arguments."""
        return list(self.iterate(source, *args, **options))
