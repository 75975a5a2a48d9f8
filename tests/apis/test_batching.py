import cv2
import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException

from docmm.apis.batching import iter_batched_results
from docmm.errors import InputError, OptionError, PartialResultError
from docmm.io.pages import Page


def iter_pages(kinds, log=None):
    """A page for each letter. ``r`` cannot be read, and ``p`` cannot be processed."""
    for index, kind in enumerate(kinds):
        if kind == 'r':
            raise InputError('r')
        if log is not None:
            log.append(index)
        yield Page(index, np.zeros((1, 1, 3), np.uint8), container=kind)


def predict_batch(pages):
    if any(page.container == 'p' for page in pages):
        raise InputError('p')
    return [page.container for page in pages]


@pytest.mark.parametrize('prefetch', [False, True])
@pytest.mark.parametrize('size', [1, 2, 5, 64])
def test_each_source_yields_its_results_then_its_error(size, prefetch):
    rng = np.random.default_rng(size)
    for _ in range(50):
        files = [
            ''.join(rng.choice([*'abcabcrp'], rng.integers(5))) for _ in range(rng.integers(6))
        ]
        results_by_source = iter_batched_results(
            list(map(iter_pages, files)), predict_batch, size, prefetch
        )
        for kinds, pairs in zip(files, results_by_source, strict=True):
            expected = kinds.partition('r')[0].replace('p', '')
            assert ''.join(next(pairs)[1] for _ in expected) == expected
            if kinds == expected:
                assert next(pairs, None) is None
                continue
            numbers = ', '.join(str(index + 1) for index, kind in enumerate(kinds) if kind == 'p')
            with pytest.raises(
                InputError, match='^r$' if 'r' in kinds else f' {numbers}: p$'
            ) as error:
                next(pairs)
            assert (error.type is PartialResultError) == (bool(expected) and 'r' not in kinds)


@pytest.mark.parametrize(
    'error',
    [
        MemoryError(),
        cv2.error('(-4:Insufficient memory) Failed to allocate 9 bytes'),
        Fail('Failed to allocate memory for requested buffer of size 9'),
        RuntimeException('Status Message: std::bad_alloc'),
        RuntimeError('CUDA out of memory.'),
    ],
)
def test_allocation_failure_loses_only_its_page(error):
    def predict_or_fail(pages):
        if any(page.index == 1 for page in pages):
            raise error
        return pages

    pairs = next(iter_batched_results([iter_pages('abc')], predict_or_fail, 2))
    assert [next(pairs)[0].index for _ in range(2)] == [0, 2]
    with pytest.raises(PartialResultError, match=r'^page 2: out of memory$'):
        next(pairs)


@pytest.mark.parametrize('error_class', [OptionError, ZeroDivisionError])
def test_error_that_no_page_causes_is_raised_immediately(error_class):
    def raise_error(pages):
        raise error_class('invalid')

    decoded_indices = []
    with pytest.raises(error_class, match=r'^invalid$'):
        next(next(iter_batched_results([iter_pages('abc', decoded_indices)], raise_error, 1)))
    assert decoded_indices == [0]


def test_batches_span_sources():
    batch_sizes = []
    results_by_source = iter_batched_results(
        [iter_pages('abc'), iter_pages('abcd')], lambda x: batch_sizes.append(len(x)) or x, 5
    )
    assert [len(list(pairs)) for pairs in results_by_source] == [3, 4] and batch_sizes == [5, 2]


def test_skipped_source_raises_runtime_error():
    first, _ = iter_batched_results([iter_pages('a'), iter_pages('b')], predict_batch, 1)
    with pytest.raises(RuntimeError, match='before asking for the next'):
        next(first)


def test_pages_are_decoded_lazily_and_not_after_skip():
    first, second, third = [], [], []
    sources = [iter_pages('abcabc', first), iter_pages('ab', second), iter_pages('a', third)]
    results_by_source = iter_batched_results(sources, predict_batch, 1)
    next(next(results_by_source))
    assert len(list(next(results_by_source))) == 2
    assert (first, second, third) == ([0], [0, 1], [])


def test_prefetch_decodes_one_page_ahead_and_survives_skipped_source():
    first_indices = []
    sources = [iter_pages('abcabc', first_indices), iter_pages('cb')]
    results_by_source = iter_batched_results(sources, predict_batch, 1, prefetch=True)
    assert next(next(results_by_source))[1] == 'a'
    assert [result for _, result in next(results_by_source)] == ['c', 'b']
    assert first_indices == [0, 1]
