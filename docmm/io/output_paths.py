"""The names of output files, and an index of those that already exist."""

import itertools
import mmap
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from .inputs import VISUALIZATION_PATTERN, InputFile, is_visualization
from .manifests import STATE_DIRECTORY_NAME, Manifest, hash_file, iter_manifests


@dataclass(frozen=True)
class OutputPatterns:
    """The files that a task writes for each input.

    Attributes:
        primary: A regular expression for the suffix of the file that is always written.
        secondary: Regular expressions for the suffixes of the other files.
    """

    primary: str
    secondary: tuple[str, ...]

    def is_primary(self, suffix: str) -> bool:
        """Return whether ``suffix``, with its leading dot, is that of the primary file."""
        return bool(re.fullmatch(rf'\.({self.primary})', suffix, re.IGNORECASE))

    def split_name(self, name: str) -> tuple[str, str]:
        """Split a file ``name`` into its base name and its suffix, which is empty if unknown."""
        pattern = rf'\.({"|".join((self.primary, *self.secondary))})$'
        match = re.search(pattern, name, re.IGNORECASE)
        return (name[: match.start()], match[0]) if match else (name, '')


JSON_FILES = OutputPatterns(
    'json', ('html|xlsx|docx|md|tex|mathml|txt|hocr', r'table\d+\.csv', VISUALIZATION_PATTERN)
)
PAGE_FILES = OutputPatterns('png|tiff?|pdf', (VISUALIZATION_PATTERN,))


def get_visualization_suffix(page_index: int) -> str:
    """Return the suffix of the visualization of the page with the zero-based ``page_index``."""
    return f'.page{page_index + 1}.vis.png'


def _normalize_name(name: str) -> str:
    """Map the names that some file system considers equal to one string."""
    return unicodedata.normalize('NFC', name).casefold()


def _contains_source_hash(output_path: Path, input_file: InputFile) -> bool:
    try:
        with (
            output_path.open('rb') as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            return content.find(input_file.get_source_hash(output_path).encode()) >= 0
    except (OSError, ValueError):
        return False


def _iter_recorded_outputs(
    directory: Path, sources: Sequence[InputFile], manifests: Iterable[Manifest]
) -> Iterator[Path]:
    """Yield the unmodified files in ``directory`` that were generated from one of ``sources``."""
    source_paths = {source.get_relative_path(directory / 'base') for source in sources}
    for manifest in manifests:
        if manifest.source in source_paths:
            for suffix, hashes in manifest.hashes.items():
                path = directory / f'{manifest.base_name}{suffix}'
                if hash_file(path) in hashes:
                    yield path


def exclude_previous_outputs(
    inputs: list[InputFile],
    output_directory: Path,
    patterns: OutputPatterns,
    use_mmocr_layout: bool = False,
) -> list[InputFile]:
    """Exclude the outputs of a previous run, as when ``output_directory`` is also searched.

    Args:
        inputs: The result of :func:`find_inputs`.
        output_directory: The directory to which outputs are written.
        patterns: The task's output files.
        use_mmocr_layout: The outputs are under ``output_directory/preds``.

    Returns:
        The inputs that were not generated from another input.
    """
    candidates = {
        input_file: input_file.path.parent.resolve() / input_file.path.name
        for input_file in inputs
        if input_file.path and patterns.is_primary(input_file.path.suffix)
    }
    if not candidates:
        return inputs
    root_manifests = []
    if use_mmocr_layout:
        root_manifests = list(iter_manifests(output_directory / STATE_DIRECTORY_NAME))
        output_directory /= 'preds'
    inputs_by_directory = defaultdict(list)
    inputs_by_base = defaultdict(list)
    for input_file in inputs:
        directory = (output_directory / input_file.name).parent.resolve()
        inputs_by_directory[directory].append(input_file)
        inputs_by_base[directory / PurePosixPath(input_file.name).stem].append(input_file)
    recorded_paths = {
        path
        for directory in inputs_by_directory.keys() & {path.parent for path in candidates.values()}
        for path in _iter_recorded_outputs(
            directory,
            inputs_by_directory[directory],
            root_manifests or iter_manifests(directory / STATE_DIRECTORY_NAME),
        )
    }

    def is_previous_output(path: Path) -> bool:
        base = path.with_suffix('')
        sources = inputs_by_base.get(base, []) + inputs_by_base.get(base.with_suffix(''), [])
        return path in recorded_paths or any(_contains_source_hash(path, item) for item in sources)

    return [
        input_file
        for input_file in inputs
        if not (input_file in candidates and is_previous_output(candidates[input_file]))
    ]


class OutputDirectory:
    """The layout of one run's output directory. Names are compared case-insensitively.

    Args:
        root: The directory to which outputs are written. The inputs' subdirectories are mirrored.
        inputs: All the inputs of the run.
        patterns: The task's output files.
        use_mmocr_layout: Write visualizations under ``root/vis``, and other files under
            ``root/preds``.
    """

    def __init__(
        self,
        root: Path,
        inputs: Sequence[InputFile],
        patterns: OutputPatterns = JSON_FILES,
        use_mmocr_layout: bool = False,
    ) -> None:
        self.root = root
        self.patterns = patterns
        self.use_mmocr_layout = use_mmocr_layout
        self._stem_counts = Counter(self._get_stem_key(input_file) for input_file in inputs)
        self._input_paths = {item.path.resolve() for item in inputs if item.path}
        # Each directory is listed once, so that the time of a run is linear in its input count.
        self._listings: dict[Path, dict[str, dict[str, Path]]] = {}

    @staticmethod
    def _get_stem_key(input_file: InputFile) -> str:
        return _normalize_name(str(PurePosixPath(input_file.name).with_suffix('')))

    def get_directory(self, input_file: InputFile, suffix: str = '') -> Path:
        """Return the directory of the output of ``input_file`` that has ``suffix``."""
        root = self.root
        if self.use_mmocr_layout:
            root /= 'vis' if is_visualization(suffix) else 'preds'
        return root / PurePosixPath(input_file.name).parent

    def get_state_directory(self, input_file: InputFile) -> Path:
        """Return the directory of the manifest, lock and staged files of ``input_file``."""
        directory = self.root if self.use_mmocr_layout else self.get_directory(input_file)
        return directory / STATE_DIRECTORY_NAME

    def is_input(self, path: Path) -> bool:
        """Return whether ``path`` is one of the run's inputs."""
        return path.resolve() in self._input_paths

    def iter_base_names(self, input_file: InputFile) -> Iterator[str]:
        """Yield the names to which the outputs of an input may append their suffixes.

        Args:
            input_file: One of the run's inputs.

        Yields:
            In order of preference: its stem unless another input has it too, its file name, and
            its file name with a number.
        """
        name = PurePosixPath(input_file.name)
        if self._stem_counts[self._get_stem_key(input_file)] == 1:
            yield name.stem
        yield name.name
        for number in itertools.count(2):
            yield f'{name.name}-{number}'

    def _get_listing(self, directory: Path) -> dict[str, dict[str, Path]]:
        if directory not in self._listings:
            self._listings[directory] = defaultdict(dict)
            for path in directory.iterdir() if directory.is_dir() else ():
                self.add_file(path)
        return self._listings[directory]

    def add_file(self, path: Path) -> None:
        """Add the new file ``path`` to the index that :meth:`find_files` searches."""
        base_name, suffix = self.patterns.split_name(path.name)
        if suffix:
            self._get_listing(path.parent)[_normalize_name(base_name)][path.name] = path

    def find_files(self, input_file: InputFile, base_name: str) -> list[Path]:
        """Find the files that have a base name and one of the task's suffixes.

        Args:
            input_file: The input whose output directories are searched.
            base_name: One of :meth:`iter_base_names`.

        Returns:
            The files that exist, apart from those that another process created during this run.
        """
        suffixes = ('', get_visualization_suffix(0))
        directories = {self.get_directory(input_file, suffix) for suffix in suffixes}
        return sorted(
            path
            for directory in directories
            for path in self._get_listing(directory).get(_normalize_name(base_name), {}).values()
            if os.path.lexists(path)
        )
