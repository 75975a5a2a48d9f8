import numpy as np
import torch
from mmengine.dataset import DefaultSampler
from mmengine.structures import BaseDataElement, LabelData

from docmm.datasets.samplers import BucketBatchSampler

SIZES = np.random.default_rng(0).integers(100, 900, (1001, 2))


class SizeDataset(list):
    def get_image_sizes(self):
        return np.array(self)


def make_batch_sampler(**options):
    return BucketBatchSampler(DefaultSampler(SizeDataset(SIZES), seed=0), batch_size=4, **options)


def get_padded_area(batch):
    return SIZES[batch].max(0).prod()


def test_batches_contain_every_sample_once_with_little_padding():
    batch_sampler = make_batch_sampler()
    batches = list(batch_sampler)
    assert len(batches) == len(batch_sampler)
    assert sorted(index for batch in batches for index in batch) == list(range(len(SIZES)))
    total_padded_area = sum(get_padded_area(batch) * len(batch) for batch in batches)
    assert total_padded_area < 1.2 * SIZES.prod(1).sum()
    batch_sampler.sampler.set_epoch(1)
    assert list(batch_sampler) != batches


def test_small_first_starts_with_ascending_small_batches():
    areas = [get_padded_area(batch) for batch in make_batch_sampler(small_first=True)]
    assert areas[:50] == sorted(areas[:50])
    assert areas[49] < np.median(areas)


def test_samples_over_max_cost_are_replaced():
    indices = [index for batch in make_batch_sampler(max_cost=4e5) for index in batch]
    assert len(indices) == len(SIZES)
    assert set(indices) == set(np.flatnonzero(SIZES.prod(1) <= 4e5))


def test_transformed_sizes_include_target_length_if_sample_has_text():
    data_samples = [BaseDataElement(gt_text=LabelData(item='a + b')), BaseDataElement()]
    dataset = [{'inputs': torch.zeros(1, 8, 20), 'data_samples': item} for item in data_samples]
    sampler = DefaultSampler(dataset, seed=0)
    batch_sampler = BucketBatchSampler(sampler, batch_size=2, use_transformed_sizes=True)
    assert batch_sampler.sizes.tolist() == [[8, 20, 4], [8, 20, 1]]
