"""The mmengine datasets over LMDB stores and generators."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, override

import numpy as np
from mmengine.dataset import BaseDataset, ConcatDataset, RepeatDataset

from docmm.errors import OptionError
from docmm.registry import DATASETS

from .generated_store import GeneratedStore
from .store import Store

_MAX_CHECKED_GENERATED_SAMPLES = 64


@DATASETS.register_module()
class LMDBDataset(BaseDataset):
    """A dataset that reads records lazily, so initialization does not scan the stores.

    Args:
        ann_file: A store directory relative to ``data_root``, or several to concatenate. A store
            that is listed twice is read twice per epoch.
        data_root: The parent directory of the stores.
        task: If given, a store of any other task is rejected.
        **kwargs: Passed to ``BaseDataset``, such as ``pipeline``, ``indices`` and ``test_mode``.
    """

    _fully_initialized: bool

    def __init__(
        self,
        ann_file: str | Sequence[str],
        data_root: str | None = None,
        task: str | None = None,
        **kwargs: Any,
    ) -> None:
        names = [ann_file] if isinstance(ann_file, str | Path) else ann_file
        self.paths = [Path(data_root or '', Path(name).expanduser()) for name in names]
        self.task = task
        super().__init__(serialize_data=False, **kwargs)

    def _open_stores(self) -> list[Store | GeneratedStore]:
        return [Store(path, self.task) for path in self.paths]

    @override
    def full_init(self) -> None:
        if self._fully_initialized:
            return
        self.stores = self._open_stores()
        self._store_offsets = np.cumsum([0, *map(len, self.stores)])
        # The base class selects subsets by indexing data_list, so global record indices suffice.
        self.data_list: Sequence[int] = range(self._store_offsets[-1])
        if self._indices is not None:
            self.data_list = self._get_unserialized_subset(self._indices)
        self._fully_initialized = True

    def _locate_record(self, index: int) -> tuple[Store | GeneratedStore, int]:
        global_index = self.data_list[index]
        store_index = int(np.searchsorted(self._store_offsets, global_index, side='right')) - 1
        return self.stores[store_index], int(global_index - self._store_offsets[store_index])

    @override
    def get_data_info(self, idx: int) -> dict[str, Any]:
        self.full_init()
        store, record_index = self._locate_record(idx)
        sample = store[record_index]
        data_info = {
            'sample_idx': idx % len(self),
            'img_path': sample.name,
            'img_bytes': sample.image,
            'height': sample.height,
            'width': sample.width,
            'label': sample.label,
        }
        if isinstance(store, Store):
            data_info['record'] = (str(store.path), record_index)
        return data_info

    def iter_checked_indices(self) -> Iterator[int]:
        """Select the samples whose labels are checked before training.

        Yields:
            The index of every stored sample, and of the first 64 samples of each generator.
        """
        self.full_init()
        store_indices = np.searchsorted(self._store_offsets, self.data_list, side='right') - 1
        for store_index, store in enumerate(self.stores):
            limit = None if isinstance(store, Store) else _MAX_CHECKED_GENERATED_SAMPLES
            yield from np.flatnonzero(store_indices == store_index)[:limit].tolist()

    def get_image_sizes(self) -> np.ndarray:
        """Get the size of every image without reading any record.

        Returns:
            ``(width, height)`` in pixels, shape ``(len(self), 2)``. The size of a generated
            image is unknown, and is given as 1x1.
        """
        self.full_init()
        sizes = np.concatenate([store.get_image_sizes() for store in self.stores])
        return sizes[np.asarray(self.data_list, int)]


@DATASETS.register_module()
class SyntheticDataset(LMDBDataset):
    """A dataset whose samples are generated when they are loaded, so they need no store.

    A sample depends only on its generator's options and its index.

    Args:
        generators: The options of each generator: the fields of ``SynthesisOptions``, of which
            ``kind`` and ``count`` are required. Paths are relative to ``data_root``.
        ann_file: Stores whose samples precede the generated ones, as for ``LMDBDataset``.
        data_root: The parent directory of the stores and of the generators' inputs.
        **kwargs: Passed to ``LMDBDataset``.

    Raises:
        OptionError: ``generators`` is empty or has an invalid option.
        LabelError: A generator or store belongs to another task.
    """

    def __init__(
        self,
        generators: Sequence[Mapping[str, Any]],
        ann_file: str | Sequence[str] | None = None,
        data_root: str | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(generators, list | tuple) or not generators:
            raise OptionError(f'generators must be a non-empty list of dicts, got {generators!r}')
        self.generators = generators
        self._input_directory = Path(data_root or '')
        super().__init__(ann_file or (), data_root, **kwargs)

    @override
    def _open_stores(self) -> list[Store | GeneratedStore]:
        generated_stores = [
            GeneratedStore(options, self._input_directory, self.task) for options in self.generators
        ]
        return [*super()._open_stores(), *generated_stores]


def get_leaf_datasets(dataset: Any) -> list[LMDBDataset]:
    """Unwrap mmengine's ``ConcatDataset`` and ``RepeatDataset`` recursively.

    Args:
        dataset: A dataset or a wrapper.

    Returns:
        The wrapped datasets in index order. A repeated dataset appears once per repetition.
    """
    if isinstance(dataset, ConcatDataset):
        return [leaf for child in dataset.datasets for leaf in get_leaf_datasets(child)]
    if isinstance(dataset, RepeatDataset):
        return get_leaf_datasets(dataset.dataset) * dataset.times
    return [dataset]
