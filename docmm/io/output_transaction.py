"""Writes the files of one result, replacing only unmodified files of the same task and input."""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self

from .inputs import InputFile, is_visualization
from .manifests import Manifest, get_manifest_path, hash_file, read_manifest
from .output_paths import OutputDirectory

type FileVerifier = Callable[[str, Path], bool]
"""Takes a suffix and a file that no manifest lists. Returns whether the new result reproduces
the file's content, so that replacing the file loses nothing."""


@contextmanager
def _lock_directory(directory: Path, blocking: bool = True) -> Iterator[None]:
    """Hold an inter-process lock, which the operating system releases if the process is killed."""
    from filelock import FileLock

    with FileLock(directory / 'lock', thread_local=False, blocking=blocking):
        yield


@contextmanager
def _create_staging_directory(state_directory: Path) -> Iterator[Path]:
    """Create a locked temporary directory, and delete those that killed processes left."""
    parent = state_directory / 'staging'
    parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with _lock_directory(state_directory):
            for directory in parent.iterdir():
                with suppress(OSError):  # Includes the TimeoutError of a lock that is held.
                    with _lock_directory(directory, blocking=False):
                        pass
                    shutil.rmtree(directory)
            # On Windows, files from a `tempfile` directory would keep its owner-only permissions.
            directory = parent / secrets.token_hex(8)
            directory.mkdir()
            stack.callback(shutil.rmtree, directory, ignore_errors=True)
            stack.enter_context(_lock_directory(directory))
        yield directory


def _get_format(suffix: str) -> str:
    """Remove the table or page number from ``suffix``."""
    return re.sub(r'\d+', '', suffix)


@dataclass
class _CommitPlan:
    """The effect of committing under one base name.

    Attributes:
        base_name: The name to which the files append their suffixes.
        owned_hashes: The hashes of the existing files that may be replaced or deleted, by suffix.
        stale_suffixes: Those of ``owned_hashes`` that may disagree with the new result.
        retained_hashes: The manifest entries of the previous files that stay valid.
        conflict: An existing file that rules out ``base_name``, if there is one.
    """

    base_name: str
    owned_hashes: dict[str, str] = field(default_factory=dict)
    stale_suffixes: list[str] = field(default_factory=list)
    retained_hashes: dict[str, list[str]] = field(default_factory=dict)
    conflict: Path | None = None


class OutputTransaction:
    """The pending output files of one input.

    Files are staged in a hidden directory. :meth:`commit` chooses their base name and moves them
    to the output directory under a lock. As a context manager, it discards staged files on exit.

    Args:
        directory: The run's output directory.
        input_file: The input.
        task: Identifies the task. Results of different tasks never replace each other.
    """

    def __init__(self, directory: OutputDirectory, input_file: InputFile, task: str) -> None:
        self.directory = directory
        self.input_file = input_file
        self.task = task
        self._exit_stack = ExitStack()
        self._staging_directory: Path | None = None
        self._staged_paths: dict[str, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._staging_directory = None
        self._staged_paths = {}
        self._exit_stack.close()

    @property
    def default_base(self) -> Path:
        """The output path without a suffix, unless an existing file conflicts with it."""
        return self._get_path(next(self.directory.iter_base_names(self.input_file)), '')

    def get_staging_directory(self) -> Path:
        """Return a directory for temporary files, on the file system of the outputs."""
        if self._staging_directory is None:
            state_directory = self.directory.get_state_directory(self.input_file)
            context = _create_staging_directory(state_directory)
            self._staging_directory = self._exit_stack.enter_context(context)
        return self._staging_directory

    def stage_file(self, suffix: str) -> Path:
        """Add a file to the result.

        Args:
            suffix: The end of its name, such as ``.json``.

        Returns:
            A temporary path with that suffix, which the caller must write before :meth:`commit`.
        """
        self._staged_paths[suffix] = self.get_staging_directory() / f'staged{suffix}'
        return self._staged_paths[suffix]

    def is_staged(self, suffix: str) -> bool:
        """Return whether :meth:`stage_file` was called with ``suffix``."""
        return suffix in self._staged_paths

    def _get_path(self, base_name: str, suffix: str) -> Path:
        return self.directory.get_directory(self.input_file, suffix) / f'{base_name}{suffix}'

    def _find_stale_suffixes(
        self, manifest: Manifest, owned_hashes: dict[str, str], new_hashes: dict[str, str]
    ) -> list[str]:
        """Select the files in ``manifest`` that may disagree with the new result."""
        is_primary = self.directory.patterns.is_primary
        suffixes = list(manifest.hashes)
        # After an interrupted commit, only the primary file shows which result the others match.
        old_hashes = manifest.hashes
        if not manifest.is_complete:
            old_hashes = {suffix: [digest] for suffix, digest in owned_hashes.items()}
        is_changed = any(map(is_primary, suffixes)) and any(
            old_hashes.get(suffix) != [new_hashes[suffix]]
            for suffix in filter(is_primary, new_hashes)
        )
        formats = set(map(_get_format, new_hashes))
        return [suffix for suffix in suffixes if is_changed or _get_format(suffix) in formats]

    def _plan_update(self, manifest: Manifest, new_hashes: dict[str, str]) -> _CommitPlan | None:
        """Plan to replace the result in ``manifest``. Return None if none of its files exists."""
        plan = _CommitPlan(manifest.base_name)
        paths = {suffix: self._get_path(plan.base_name, suffix) for suffix in manifest.hashes}
        paths = {suffix: path for suffix, path in paths.items() if os.path.lexists(path)}
        if not paths:
            return None
        for suffix, path in paths.items():
            digest = hash_file(path)
            if digest and digest in manifest.hashes[suffix] and not self.directory.is_input(path):
                plan.owned_hashes[suffix] = digest
        stale = set(self._find_stale_suffixes(manifest, plan.owned_hashes, new_hashes))
        for suffix, path in paths.items():
            if suffix not in stale:
                plan.retained_hashes[suffix] = manifest.hashes[suffix]
            elif suffix in plan.owned_hashes:
                plan.stale_suffixes.append(suffix)
            else:
                plan.conflict = path
        plan.conflict = plan.conflict or self._find_conflict(plan, new_hashes)
        return plan

    def _plan_creation(
        self, base_name: str, new_hashes: dict[str, str], verify_file: FileVerifier | None
    ) -> _CommitPlan:
        """Plan to use a name that is free, or whose files the new result reproduces."""
        plan = _CommitPlan(base_name)
        patterns = self.directory.patterns
        paths = self.directory.find_files(self.input_file, base_name)
        paths_by_suffix = {patterns.split_name(path.name)[1]: path for path in paths}

        def adopt_file(suffix: str) -> bool:
            path = paths_by_suffix[suffix]
            if path != self._get_path(base_name, suffix) or self.directory.is_input(path):
                return False
            digest = hash_file(path)
            if not (digest and verify_file and verify_file(suffix, path)):
                return False
            plan.owned_hashes[suffix] = digest
            plan.retained_hashes[suffix] = [digest]
            return True

        primary_suffixes = list(filter(patterns.is_primary, paths_by_suffix))
        if self.input_file.path and primary_suffixes and all(map(adopt_file, primary_suffixes)):
            for suffix in paths_by_suffix.keys() - primary_suffixes:
                adopt_file(suffix)
        else:
            plan.conflict = next((path for path in paths if not is_visualization(path.name)), None)
        plan.conflict = plan.conflict or self._find_conflict(plan, new_hashes)
        return plan

    def _find_conflict(self, plan: _CommitPlan, new_hashes: dict[str, str]) -> Path | None:
        """Find an existing file that a staged file would overwrite without owning it."""
        for suffix, digest in new_hashes.items():
            path = self._get_path(plan.base_name, suffix)
            if suffix in plan.owned_hashes or not os.path.lexists(path):
                continue
            if not (is_visualization(suffix) and hash_file(path) == digest):
                return path
        return None

    def _apply_plan(
        self, plan: _CommitPlan, new_hashes: dict[str, str], manifest_path: Path
    ) -> None:
        """Move the staged files. After every step, all files of the result agree."""

        def write_manifest(hashes: dict[str, list[str]], is_complete: bool) -> None:
            if source := self.input_file.get_relative_path(self.default_base):
                manifest = Manifest(self.task, source, plan.base_name, hashes, is_complete)
                temporary_path = self.get_staging_directory() / 'manifest'
                temporary_path.write_bytes(manifest.serialize())
                temporary_path.replace(manifest_path)

        final_hashes = plan.retained_hashes | {key: [value] for key, value in new_hashes.items()}
        transitional_hashes = final_hashes | {
            suffix: [digest, *final_hashes.get(suffix, [])]
            for suffix, digest in plan.owned_hashes.items()
        }
        write_manifest(transitional_hashes, is_complete=False)
        is_primary = self.directory.patterns.is_primary
        for suffix in plan.stale_suffixes:
            if not (is_primary(suffix) and suffix in new_hashes):
                self._get_path(plan.base_name, suffix).unlink(missing_ok=True)
        for suffix in sorted(new_hashes, key=is_primary, reverse=True):
            path = self._get_path(plan.base_name, suffix)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._staged_paths[suffix].replace(path)
            self.directory.add_file(path)
        write_manifest(final_hashes, is_complete=True)

    def commit(self, verify_file: FileVerifier | None = None) -> list[str]:
        """Publish the staged files, and delete the previous result's files that are now stale.

        The result keeps its previous base name, unless a file that it would overwrite or
        invalidate was modified or is not its own. It then takes the first free name, and the
        files under the previous name are left as they are.

        Args:
            verify_file: Identifies previous outputs that have no manifest.

        Returns:
            Messages for the user, about a changed name and about deleted files.
        """
        if not self._staged_paths:
            return []
        new_hashes = {key: hash_file(path) or '' for key, path in self._staged_paths.items()}
        state_directory = self.directory.get_state_directory(self.input_file)
        source = self.input_file.get_relative_path(self.default_base)
        name = PurePosixPath(self.input_file.name)
        key_name = f'preds/{name}' if self.directory.use_mmocr_layout else name.name
        manifest_path = get_manifest_path(state_directory, self.task, source, key_name)
        base_names = self.directory.iter_base_names(self.input_file)
        with _lock_directory(state_directory):
            manifest = read_manifest(manifest_path)
            plan = self._plan_update(manifest, new_hashes) if manifest else None
            conflict = plan.conflict if plan else None
            while plan is None or plan.conflict:
                base_name = next(base_names)
                if not (conflict and manifest and base_name == manifest.base_name):
                    plan = self._plan_creation(base_name, new_hashes, verify_file)
                    conflict = conflict or plan.conflict
            self._apply_plan(plan, new_hashes, manifest_path)
        return self._describe_commit(plan, conflict)

    def _describe_commit(self, plan: _CommitPlan, conflict: Path | None) -> list[str]:
        messages = []
        suffix = max(self._staged_paths, key=self.directory.patterns.is_primary)
        path = self._get_path(plan.base_name, suffix)
        if conflict:
            messages.append(
                f'saved as {path}, because {conflict.name} exists and is not an unmodified output '
                'of this task and input'
            )
        elif plan.base_name != self.default_base.name:
            messages.append(f'saved as {path}, the name of the previous result')
        deleted = [suffix for suffix in plan.stale_suffixes if suffix not in self._staged_paths]
        if deleted:
            names = ', '.join(f'{plan.base_name}{suffix}' for suffix in deleted[:3])
            remainder = f' and {len(deleted) - 3} more' if len(deleted) > 3 else ''
            messages.append(f'deleted stale files of the previous result: {names}{remainder}')
        return messages
