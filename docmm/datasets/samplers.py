"""Batching by sample size, and the seeding of data loader workers."""

import logging
import math
from collections.abc import Iterator
from functools import cached_property
from itertools import batched
from typing import Any, override

import cv2
import numpy as np
import torch
from mmengine.dist import all_gather_object, get_rank, get_world_size
from mmengine.logging import print_log
from torch.utils.data import BatchSampler, Sampler

from docmm.errors import OptionError
from docmm.registry import DATA_SAMPLERS, FUNCTIONS

from .dataset import get_leaf_datasets


@FUNCTIONS.register_module()
def seed_worker(worker_id: int, _scope_: str | None = None) -> None:
    """Seed NumPy in a data loader worker from torch's seed, which changes in each epoch.

    mmengine's default would repeat the augmentations of the first epoch.

    Args:
        worker_id: Unused, since torch's seed already depends on it.
        _scope_: Unused. mmengine passes it if the config inherits from ``docmm::...``.
    """
    cv2.setNumThreads(0)  # A worker does not inherit `env_cfg.mp_cfg.opencv_num_threads`.
    np.random.seed(np.random.SeedSequence([torch.initial_seed(), get_rank()]).generate_state(4))


def _measure_transformed_sizes(dataset: Any, text_field: str) -> np.ndarray:
    """Run the pipeline on every sample. Each process measures one shard, and gets all rows."""
    sizes = np.zeros((len(dataset), 3))
    for index in range(get_rank(), len(dataset), get_world_size()):
        packed = dataset[index]
        height, width = packed['inputs'].shape[1:]
        text = packed['data_samples'].get(text_field)
        token_count = 0 if text is None else len(text.item.split())
        sizes[index] = (height, width, token_count + 1)
    return np.sum(all_gather_object(sizes), axis=0)


@DATA_SAMPLERS.register_module()
class BucketBatchSampler(BatchSampler):
    """Batches samples of similar size, to minimize padding.

    All processes shuffle their batches in the same order, so in distributed training they reach
    large images at the same iteration, and none waits for another.

    Args:
        sampler: The source of indices. It must have a ``dataset`` attribute.
        batch_size: The number of samples in a batch.
        bucket_batch_count: The number of batches whose samples are grouped by size together.
        use_transformed_sizes: Run the pipeline once on every sample, and group by the size of its
            output and by the target length. For pipelines that rescale an image by its content.
        small_first: A curriculum: the first epoch starts with every second batch of the smallest
            40%, in ascending size. Attention learns to align much sooner on short sequences.
        max_cost: The limit on the product of a sample's ``sizes``, with which memory grows. Larger
            samples are counted in the log, and replaced with random other samples.
        text_field: With ``use_transformed_sizes``, the ``LabelData`` field of a data sample whose
            ``item`` holds the space-separated target tokens. Samples without it have length 1.
    """

    def __init__(
        self,
        sampler: Sampler,
        batch_size: int,
        bucket_batch_count: int = 256,
        use_transformed_sizes: bool = False,
        small_first: bool = False,
        max_cost: float = np.inf,
        text_field: str = 'gt_text',
    ) -> None:
        super().__init__(sampler, batch_size, drop_last=False)
        self.bucket_batch_count = bucket_batch_count
        self.use_transformed_sizes = use_transformed_sizes
        self.small_first = small_first
        self.max_cost = max_cost
        self.text_field = text_field

    @cached_property
    def sizes(self) -> np.ndarray:
        """The stored image sizes in pixels, shape ``(n, 2)``.

        With ``use_transformed_sizes``: the input height, the input width and the target length with
        the end token, shape ``(n, 3)``. A resumed run sets these from its checkpoint.
        """
        dataset = self.sampler.dataset  # type: ignore[union-attr]
        if self.use_transformed_sizes:
            return _measure_transformed_sizes(dataset, self.text_field)
        leaf_sizes = [leaf.get_image_sizes() for leaf in get_leaf_datasets(dataset)]
        return np.concatenate(leaf_sizes).astype(float)

    @cached_property
    def _valid_mask(self) -> np.ndarray:
        """Whether each sample is within ``max_cost``, shape ``(n,)``."""
        is_valid = self.sizes.prod(1) <= self.max_cost
        if not is_valid.any():
            raise OptionError(f'every sample exceeds batch_sampler.max_cost={self.max_cost:g}')
        if skipped_count := np.count_nonzero(~is_valid):
            message = (
                f'skipping {skipped_count:,} samples that exceed '
                f'batch_sampler.max_cost={self.max_cost:g}'
            )
            print_log(message, 'current', logging.WARNING)
        return is_valid

    def _split_into_batches(self, indices: np.ndarray) -> list[list[int]]:
        """Bisect recursively, along the dimension of ``sizes`` whose logarithm varies most."""
        batch_count = math.ceil(len(indices) / self.batch_size)
        if batch_count == 1:
            return [indices.tolist()]
        sizes = self.sizes[indices]
        dimension = np.log(sizes).std(0).argmax()
        sorted_indices = indices[sizes[:, dimension].argsort(kind='stable')]
        lower, upper = np.split(sorted_indices, [batch_count // 2 * self.batch_size])
        return self._split_into_batches(lower) + self._split_into_batches(upper)

    @override
    def __iter__(self) -> Iterator[list[int]]:
        seed = getattr(self.sampler, 'seed', 0)
        epoch = getattr(self.sampler, 'epoch', 0)
        order_rng = np.random.default_rng([seed, epoch])
        replacement_rng = np.random.default_rng([seed, epoch, 1 + get_rank()])
        for bucket in batched(self.sampler, self.bucket_batch_count * self.batch_size):
            indices = np.array(bucket)
            # Dropping oversized samples would give the processes different iteration counts.
            is_oversized = ~self._valid_mask[indices]
            if is_oversized.any():
                valid_indices = np.flatnonzero(self._valid_mask)
                indices[is_oversized] = replacement_rng.choice(valid_indices, is_oversized.sum())
            batches = self._split_into_batches(indices)
            batches.sort(key=lambda batch: self.sizes[batch].max(0).prod())
            sort_keys = order_rng.random(len(batches))
            if self.small_first and epoch == 0:
                curriculum = np.arange(0, len(batches) * 2 // 5, 2)
                # Negative keys sort before all the random ones.
                sort_keys[curriculum] = np.arange(-len(curriculum), 0)
            for batch_index in sort_keys.argsort():
                yield batches[batch_index]
