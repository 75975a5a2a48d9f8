"""The file interface of inferencers: input discovery, serialization and output files."""

import itertools
import json
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from docmm.errors import InputError, OptionError, PartialResultError
from docmm.exporters.base import Exporter
from docmm.exporters.comparison import is_reproduced, is_unmodified_visualization
from docmm.io.files import add_error_context, encode_png
from docmm.io.inputs import InputFile, search_inputs
from docmm.io.output_paths import (
    JSON_FILES,
    OutputDirectory,
    exclude_previous_outputs,
    get_visualization_suffix,
)
from docmm.io.output_transaction import OutputTransaction
from docmm.io.pages import SUFFIXES, Page, Source
from docmm.structures.results import PageResult

from .orientation import rotate_result_upright

SCHEMA_VERSION = 1

_logger = logging.getLogger(__name__)

type PageCallback[ContentT] = Callable[[int, Page, PageResult[ContentT]], None]


def iter_partial_results[ContentT](
    results: Iterator[PageResult[ContentT]], errors: list[Exception]
) -> Iterator[PageResult[ContentT]]:
    """Yield the pages of one input that succeeded, without raising ``PartialResultError``.

    Args:
        results: The input's page results.
        errors: Receives the error that names the other pages. The last page's warnings also get
            it, so that the saved result shows that it is incomplete.
    """
    try:
        for result in results:
            yield result
    except PartialResultError as error:
        errors.append(error)
        result.warnings.append(f'the result of this file is incomplete: {error}')


class ResultWriter[ContentT](ABC):
    """Serializes and saves the results of one task. ``ContentT`` is the type of a prediction.

    Args:
        model: The name or path of the weights, which results record.

    Attributes:
        suffixes: The file types that are read from a directory.
        outputs: The files that are written for each input.
        exporters: The output formats besides JSON, by name.
    """

    suffixes: Sequence[str] = SUFFIXES
    outputs = JSON_FILES
    exporters: Mapping[str, Exporter[ContentT]] = {}

    def __init__(self, model: str | Path) -> None:
        self.model_name = Path(model).name
        self._unnamed_input_numbers = itertools.count()

    @abstractmethod
    def iterate_many(
        self,
        sources: Sequence[Source],
        *,
        on_page: PageCallback[ContentT] | None = None,
        **options: Any,
    ) -> Iterator[Iterator[PageResult[ContentT]]]:
        """Return one iterator of page results for each of ``sources``."""

    @abstractmethod
    def serialize_prediction(self, content: ContentT) -> dict[str, Any]:
        """Convert a prediction to the task's fields of a page in the JSON result.

        Args:
            content: One page's prediction.

        Returns:
            The fields by name.
        """

    @abstractmethod
    def draw(self, image: np.ndarray, content: ContentT) -> np.ndarray:
        """Visualize a prediction.

        Args:
            image: The page, RGB of shape ``(height, width, 3)``.
            content: Its prediction.

        Returns:
            A new RGB image.
        """

    def to_dict(self, name: str, results: list[PageResult[ContentT]]) -> dict[str, Any]:
        """Build the JSON result of one input.

        Args:
            name: The input's name.
            results: The results of its pages.

        Returns:
            ``schema``, ``source``, ``model`` and ``pages``.
        """
        pages = [
            {
                'index': result.index,
                'width': result.width,
                'height': result.height,
                'rotation': result.rotation,
                'warnings': result.warnings,
                **self.serialize_prediction(result.content),
            }
            for result in results
        ]
        return {'schema': SCHEMA_VERSION, 'source': name, 'model': self.model_name, 'pages': pages}

    @property
    def task_key(self) -> str:
        """The task's name in manifests. Results of different tasks never replace each other."""
        return type(self).__name__

    def create_transactions(
        self, output_directory: Path, inputs: Sequence[InputFile], use_mmocr_layout: bool = False
    ) -> list[OutputTransaction]:
        """Prepare the outputs of one run, without writing anything.

        Args:
            output_directory: The directory to which outputs are written.
            inputs: All the inputs of the run.
            use_mmocr_layout: Write to the subdirectories ``preds`` and ``vis``.

        Returns:
            One transaction for each input, for :meth:`save_visualization` and :meth:`save`.
        """
        directory = OutputDirectory(output_directory, inputs, self.outputs, use_mmocr_layout)
        return [OutputTransaction(directory, input_file, self.task_key) for input_file in inputs]

    def save(
        self,
        transaction: OutputTransaction,
        results: Iterable[PageResult[ContentT]],
        formats: Sequence[str] = (),
    ) -> list[str]:
        """Write the JSON result of one input, its other formats and its staged visualizations.

        Args:
            transaction: The input's transaction. It is committed, or discarded after an error.
            results: The results of its pages.
            formats: Names among ``exporters``.

        Returns:
            Messages for the user, such as that the outputs have another name.

        Raises:
            PartialResultError: The result was saved, but some of its pages could not be processed.
        """
        with transaction:
            pages = list(results)
            item = transaction.input_file
            fields = {'path': item.get_relative_path(transaction.default_base)}
            fields |= self.to_dict(item.name, pages)
            # A file name that is not UTF-8 holds lone surrogates, which become JSON escapes.
            contents = {
                '.json': json.dumps(fields, ensure_ascii=False).encode(errors='backslashreplace')
            }
            for name in sorted(set(formats) - {'json'}):
                if name not in self.exporters:
                    raise OptionError(
                        f'formats must be among {["json", *self.exporters]}, got {name!r}'
                    )
                contents |= self.exporters[name](pages)
            for suffix, content in contents.items():
                transaction.stage_file(suffix).write_bytes(content)

            def verify_file(suffix: str, path: Path) -> bool:
                exporter = self.exporters.get(suffix.rpartition('.')[2])
                if exporter and suffix not in contents:
                    with suppress(InputError):
                        contents.update(exporter(pages))
                if suffix in contents:
                    return is_reproduced(suffix, path.read_bytes(), contents[suffix])
                return is_unmodified_visualization(suffix, path.read_bytes())

            return transaction.commit(verify_file)

    def save_visualization(
        self, transaction: OutputTransaction, page: Page, result: PageResult[ContentT]
    ) -> None:
        """Stage the visualization of one page, which is published with the input's other files.

        Args:
            transaction: The input's transaction.
            page: The decoded page.
            result: Its result.
        """
        content = encode_png(self.draw(*rotate_result_upright(page, result)))
        transaction.stage_file(get_visualization_suffix(page.index)).write_bytes(content)

    def _search_path(self, path: Path, output_directory: Path) -> list[InputFile]:
        """Find the inputs under ``path``, without previous outputs, and log the skipped files."""
        files, skipped = search_inputs([path], self.suffixes)
        prediction_directory = (output_directory / 'preds').resolve()
        for entry in skipped:
            if not entry.path.parent.resolve().is_relative_to(prediction_directory):
                _logger.warning('%s: skipped: %s', entry.path, entry.reason)
        if len(files) == 1:
            return files
        return exclude_previous_outputs(
            files, output_directory, self.outputs, use_mmocr_layout=True
        )

    def _expand_inputs(
        self, inputs: Source | Iterable[Source], output_directory: Path
    ) -> list[tuple[Any, InputFile]]:
        """Pair each source with its name. Directories are replaced by their files."""
        if isinstance(inputs, str | os.PathLike | bytes | np.ndarray | Image.Image):
            inputs = [inputs]
        sources: list[tuple[Any, InputFile]] = []
        for source in inputs:
            if isinstance(source, str | os.PathLike):
                files = self._search_path(Path(source), output_directory)
                sources += [(item.path, item) for item in files]
            else:
                sources.append((source, InputFile(None, str(next(self._unnamed_input_numbers)))))
        return sources

    def __call__(
        self,
        inputs: Source | Iterable[Source],
        out_dir: str | Path = 'results',
        save_pred: bool = False,
        save_vis: bool = False,
        return_vis: bool = False,
        return_datasamples: bool = False,
        formats: Sequence[str] = (),
        **options: Any,
    ) -> dict[str, list]:
        """Process inputs, with the interface of mmocr's inferencers.

        Args:
            inputs: Paths of files or directories, bytes, BGR arrays or PIL images: one, or a list.
            out_dir: The directory for ``save_pred`` and ``save_vis``.
            save_pred: Write the results under ``out_dir/preds``.
            save_vis: Write a visualization of each page under ``out_dir/vis``.
            return_vis: Return the visualizations.
            return_datasamples: Return a list of :class:`PageResult` for each input, not a dict.
            formats: The formats that ``save_pred`` writes besides JSON.
            **options: ``dpi``, ``pages``, ``batch_size`` and the task's options.

        Returns:
            ``predictions``, one for each input, and ``visualization``, one RGB array for each page.

        Raises:
            InputError: An input cannot be read. The message names it.
            PartialResultError: Some pages of an input failed. Its other pages were saved.
        """
        sources = self._expand_inputs(inputs, Path(out_dir))
        transactions = self.create_transactions(
            Path(out_dir), [item for _, item in sources], use_mmocr_layout=True
        )
        predictions = []
        visualizations = []

        def visualize_page(source_index: int, page: Page, result: PageResult[ContentT]) -> None:
            if save_vis:
                self.save_visualization(transactions[source_index], page, result)
            if return_vis:
                visualizations.append(self.draw(*rotate_result_upright(page, result)))

        results_by_source = self.iterate_many(
            [source for source, _ in sources], on_page=visualize_page, **options
        )
        for source_index, page_results in enumerate(results_by_source):
            item = sources[source_index][1]
            context = item.path or f'input {source_index}'
            errors: list[Exception] = []
            with transactions[source_index] as transaction, add_error_context(context):
                results = list(iter_partial_results(page_results, errors))
                if save_pred:
                    messages = self.save(transaction, results, formats)
                else:
                    messages = transaction.commit()
                for message in messages:
                    _logger.warning('%s: %s', context, message)
                if errors:
                    raise errors[0]
            predictions.append(results if return_datasamples else self.to_dict(item.name, results))
        return {'predictions': predictions, 'visualization': visualizations}
