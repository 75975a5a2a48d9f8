"""The inferencer for page enhancement."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, override

import cv2
import numpy as np
from PIL import Image

from docmm.deploy.loading import load_backend
from docmm.errors import InputError, OptionError, PartialResultError
from docmm.exporters.comparison import is_unmodified_visualization
from docmm.exporters.pages import has_equal_pages, write_pages
from docmm.io.manifests import hash_file
from docmm.io.output_paths import PAGE_FILES, get_visualization_suffix
from docmm.io.output_transaction import OutputTransaction
from docmm.io.page_errors import PageErrors, translate_resource_errors
from docmm.io.pages import Page, read_pages
from docmm.processing.enhance.predictor import check_options, restore_pages
from docmm.structures import MODES
from docmm.structures.results import PageResult
from docmm.visualization.draw import draw_panels

from .base import Inferencer


@dataclass(frozen=True)
class _PdfSource:
    """What reopens the PDF of a result."""

    source: Path | bytes = field(repr=False)
    password: str | None = field(repr=False)


def _reduce_channels(original: np.ndarray, enhanced: np.ndarray) -> np.ndarray:
    """Convert a binarized image to bool, and the result of a gray ``original`` to grayscale."""
    if enhanced.ndim == 2:
        return enhanced > 0
    if np.array_equal(original[..., :2], original[..., 1:]):
        return cv2.cvtColor(enhanced, cv2.COLOR_RGB2GRAY)
    return enhanced


def _to_pil_image(page: Page, pixels: np.ndarray) -> Image.Image:
    """Convert the enhanced ``pixels`` of ``page``, keeping its container type and resolution."""
    image = Image.fromarray(pixels)
    info: dict[Any, Any] = image.info
    info['container'] = page.container
    if page.dpi:
        info['dpi'] = page.dpi
    if page.source is not None:
        info['pdf'] = _PdfSource(page.source, page.password)
    return image


def _format_page_numbers(indices: Sequence[int]) -> str:
    """Format ascending zero-based page indices, as in ``pages 1-3, 7``."""
    ranges = []
    for _, pairs in itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
        numbers = [index + 1 for _, index in pairs]
        ranges.append(f'{numbers[0]}-{numbers[-1]}' if len(numbers) > 1 else str(numbers[0]))
    return f'{"pages" if len(indices) > 1 else "page"} {", ".join(ranges)}'


class EnhanceInferencer(Inferencer[Image.Image]):
    """Binarizes, denoises or deblurs pages, or removes watermarks or seals.

    The content of a page is a PIL image of the same size: 1-bit for ``binarize``, and otherwise
    grayscale or RGB, like the input.

    Args:
        mode: ``binarize``, ``denoise``, ``deblur``, ``watermark`` or ``seal``.
        model: The name of a pretrained model, or the path of exported weights. The default is the
            pretrained model for ``mode``.
        steps: The number of sampling steps of the refiner. 0 runs only the coarse predictor.
        refine_only: Run only the refiner, on the outputs of another model or filter.
        device: The inference device. None selects one automatically.
        defer_pdfs: Return the pages of a PDF as rendered, without enhancing them. This avoids
            redundant inference if the results only go to :meth:`save`, which enhances the PDF's
            own images.

    Raises:
        OptionError: ``mode`` is unknown or unsupported by the model, or ``steps`` is out of range.
    """

    outputs = PAGE_FILES
    auto_rotate = False
    needs_true_pixels = True

    def __init__(
        self,
        mode: str,
        model: str | Path | None = None,
        steps: int = 5,
        refine_only: bool = False,
        device: str | None = None,
        defer_pdfs: bool = False,
    ) -> None:
        if mode not in MODES:
            raise OptionError(
                f'mode must be one of {", ".join(MODES)}, got {mode!r}', option='mode'
            )
        if not model:
            model = f'docdiff-{mode}' if mode in ('binarize', 'deblur') else 'docdiff-clean'
        super().__init__(model)
        self.mode = mode
        self.steps = steps
        self.refine_only = refine_only
        self.defer_pdfs = defer_pdfs
        self.model = load_backend(model, 'enhance', device)
        check_options(self.model, mode, steps)
        self.batch_size = self.model.ops.batch_size_multiplier

    @property
    @override
    def task_key(self) -> str:
        return f'{super().task_key} {self.mode}'

    def _enhance_images(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        restored = restore_pages(self.model, images, self.mode, self.steps, self.refine_only)
        return list(map(_reduce_channels, images, restored))

    def _enhance_image(self, image: np.ndarray) -> np.ndarray:
        return self._enhance_images([image])[0]

    def _is_deferred(self, page: Page) -> bool:
        return self.defer_pdfs and page.source is not None

    @override
    def predict_batch(
        self, pages: Sequence[Page], warnings: Sequence[list[str]]
    ) -> list[Image.Image]:
        for page, page_warnings in zip(pages, warnings, strict=True):
            if self._is_deferred(page):  # They describe the rendering, which is not saved.
                page_warnings.clear()
        images = [page.image for page in pages if not self._is_deferred(page)]
        enhanced = iter(self._enhance_images(images))
        return [
            _to_pil_image(page, page.image if self._is_deferred(page) else next(enhanced))
            for page in pages
        ]

    @override
    def serialize_prediction(self, content: Image.Image) -> dict[str, Any]:
        return {'image': content}

    @override
    def draw(self, image: np.ndarray, content: Image.Image) -> np.ndarray:
        return draw_panels([('before', image), ('after', np.asarray(content.convert('RGB')))])

    @override
    def save_visualization(
        self, transaction: OutputTransaction, page: Page, result: PageResult[Image.Image]
    ) -> None:
        if self._is_deferred(page):  # `save` draws it from the edited PDF.
            transaction.stage_file(get_visualization_suffix(page.index))
        else:
            super().save_visualization(transaction, page, result)

    @override
    def save(
        self,
        transaction: OutputTransaction,
        results: Iterable[PageResult[Image.Image]],
        formats: Sequence[str] = (),
    ) -> list[str]:
        """Write a PNG file, a TIFF file for a multi-page image, or the edited copy of a PDF."""
        with transaction:
            if formats:
                raise OptionError(f'formats must be empty for enhancement, got {list(formats)}')
            results = iter(results)
            first_result = next(results)
            info = first_result.content.info
            results = itertools.chain([first_result], results)
            if 'pdf' in info:
                return self._save_pdf(transaction, info['pdf'], results)
            suffix = '.png'
            if info['container']:
                suffix = (
                    '.tiff' if transaction.input_file.name.lower().endswith('.tiff') else '.tif'
                )
            path = transaction.stage_file(suffix)
            source_hash = transaction.input_file.get_source_hash(transaction.default_base)
            comment = f'{source_hash} {self.mode}'
            write_pages(path, (result.content for result in results), comment)
            # The comments of release 0.1.0 have no mode.
            return transaction.commit(
                lambda old_suffix, old_path: (
                    has_equal_pages(old_path, path, (source_hash, comment))
                    if old_suffix == suffix
                    else is_unmodified_visualization(old_suffix, old_path.read_bytes())
                )
            )

    def _stage_pdf_visualizations(
        self, transaction: OutputTransaction, pdf: _PdfSource, path: Path, dpis: dict[int, float]
    ) -> None:
        """Draw the pages in ``dpis`` of ``pdf`` beside those of its edited copy, ``path``."""
        dpi = max(dpis.values())  # That of an oversized page is lower than the requested one.
        page_iterators = (
            read_pages(source, dpi, dpis, password=pdf.password) for source in (pdf.source, path)
        )
        for before, after in zip(*page_iterators, strict=True):
            content = Image.fromarray(after.image)
            result = PageResult(before.index, content.width, content.height, content)
            super().save_visualization(transaction, before, result)

    def _save_pdf(
        self,
        transaction: OutputTransaction,
        pdf: _PdfSource,
        results: Iterator[PageResult[Image.Image]],
    ) -> list[str]:
        """Enhance the scans on the pages of ``results``. Return messages for the user."""
        from docmm.exporters.pdf_editor import PdfEditor
        from docmm.exporters.rasterized_pdf import is_rasterized_result

        path = transaction.stage_file('.pdf')
        indices_by_message = defaultdict(list)
        visualization_dpis = {}
        errors = PageErrors()
        has_results = False
        leading_page_count = 0  # of the first pages that are enhanced entirely
        directory = transaction.get_staging_directory()
        with closing(PdfEditor(pdf.source, directory, pdf.password or '')) as editor:
            for result in results:
                page_messages = []
                try:
                    with translate_resource_errors():
                        page_messages = editor.transform_page(result.index, self._enhance_image)
                    has_results = True
                    leading_page_count += result.index == leading_page_count and not page_messages
                except InputError as error:
                    errors.add(error, result.index)
                for message in dict.fromkeys(page_messages):
                    indices_by_message[message].append(result.index)
                if transaction.is_staged(get_visualization_suffix(result.index)):
                    visualization_dpis[result.index] = max(result.content.info['dpi'])
            if not has_results:
                errors.raise_errors(has_results=False)
            messages = editor.save(path)
        if visualization_dpis:
            self._stage_pdf_visualizations(transaction, pdf, path, visualization_dpis)
        messages[:0] = [
            f'{_format_page_numbers(indices)}: {message}'
            for message, indices in indices_by_message.items()
        ]

        def verify_file(suffix: str, old_path: Path) -> bool:
            if suffix != '.pdf':
                return is_unmodified_visualization(suffix, old_path.read_bytes())
            source_hash = transaction.input_file.get_source_hash(old_path)
            # An equal file is the user's copy of the input if nothing was edited.
            if editor.is_modified and hash_file(old_path) == hash_file(path):
                return True
            return is_rasterized_result(
                old_path, source_hash, pdf.source, leading_page_count, self._enhance_image
            )

        messages += transaction.commit(verify_file)
        try:
            errors.raise_errors(has_results=True)
        except PartialResultError as error:
            raise PartialResultError('; '.join([str(error), *messages])) from None
        return messages
