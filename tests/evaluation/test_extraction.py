"""Record serialization, and the metrics of field extraction."""

from typing import override

import numpy as np
import pytest
from apted import APTED, Config
from rapidfuzz.distance import Levenshtein

from docmm.errors import InputError
from docmm.evaluation.functional.extraction import (
    compute_anls,
    compute_field_f1,
    compute_tree_accuracy,
    normalize_for_comparison,
)
from docmm.structures.record import (
    BYTE_TOKENS,
    CLOSE_TOKEN,
    ITEM_TOKEN,
    from_tokens,
    make_key_token,
    normalize_field_value,
    to_tokens,
)


def make_random_value(rng, depth, is_list_item=False):
    selector = rng.random()
    if depth and selector < 0.3:
        return make_random_record(rng, depth - 1)
    if depth and selector < 0.5 and not is_list_item:
        return [make_random_value(rng, depth, True) for _ in range(rng.integers(1, 4))]
    return ''.join(rng.choice(list('ab<é漢🧾\x01'), rng.integers(1, 5)))


def make_random_record(rng, depth=2):
    keys = rng.choice(['a', 'b c', 'no.>'], rng.integers(1, 4))
    return {str(key): make_random_value(rng, depth) for key in keys}


def test_records_and_parsed_random_tokens_round_trip():
    rng = np.random.default_rng(0)
    tags = [ITEM_TOKEN, CLOSE_TOKEN, make_key_token('a'), make_key_token('b', True), '<unk>']
    tokens = [*BYTE_TOKENS[::20], *tags * 3]
    for _ in range(200):
        record = make_random_record(rng)
        assert from_tokens(to_tokens(record)) == record
        parsed = from_tokens(tokens[index] for index in rng.integers(len(tokens), size=20))
        assert from_tokens(to_tokens(parsed)) == parsed


def test_deeply_nested_keys_parse_to_none():
    assert from_tokens([make_key_token('a')] * 5000) is None


def test_field_normalization_strips_text_and_drops_empty_values():
    record = {' a': ' e\u0301\r\nx ', 'b': None, 'c': [{'d': ''}, 0]}
    assert normalize_field_value(record) == {'a': 'é x', 'c': ['0']}


def test_float_field_raises_error_with_path_and_value():
    with pytest.raises(InputError, match=r'fields\.c\[0\].*9\.5'):
        normalize_field_value({'c': [9.50]})


def test_field_f1_counts_duplicates_and_compares_text_exactly():
    pred_record = {'a': 'X y', 'm': [{'n': '1'}, {'n': '1'}]}
    gt_record = {'a': 'xy', 'm': {'n': '1'}, 'z': '0'}
    expected = {'f1': 1 / 3, 'f1_a': 0, 'f1_m': 2 / 3, 'f1_z': 0}
    assert compute_field_f1([(pred_record, gt_record)]) == pytest.approx(expected)
    normalized_pair = normalize_for_comparison([pred_record, gt_record])
    assert compute_field_f1([normalized_pair])['f1'] == pytest.approx(2 / 3)


class DonutCosts(Config):
    """Donut's edit costs, for nodes of the form ``[text, children]``. A value has None."""

    @override
    def children(self, node):
        return node[1] or []

    @override
    def delete(self, node):
        return len(node[0]) if node[1] is None else 1

    insert = delete

    @override
    def rename(self, first, second):
        values = [text for text, children in (first, second) if children is None]
        if len(values) == 2:
            return Levenshtein.distance(*values)
        return 1 + len(values[0]) if values else first[0] != second[0]


def to_apted_tree(value, name='<root>'):
    if isinstance(value, str):
        return [value, None]
    children = []
    for key in sorted(value, key=lambda key: (len(key), key)):
        items = value[key] if isinstance(value[key], list) else [value[key]]
        children.append([key, [to_apted_tree(item, '<subtree>') for item in items]])
    return [name, children]


def compute_apted_distance(first, second):
    return APTED(to_apted_tree(first), to_apted_tree(second), DonutCosts()).compute_edit_distance()


def test_tree_accuracy_matches_apted():
    rng = np.random.default_rng(1)
    for _ in range(40):
        gt_record = make_random_record(rng)
        pred_record = gt_record | make_random_record(rng, 1)
        distance = compute_apted_distance(pred_record, gt_record)
        expected = max(0, 1 - distance / compute_apted_distance({}, gt_record))
        assert compute_tree_accuracy(pred_record, gt_record) == pytest.approx(expected)


def test_tree_accuracy_with_empty_record_is_one_only_if_both_are_empty():
    assert compute_tree_accuracy({}, {}) == 1
    assert compute_tree_accuracy({'a': 'b'}, {}) == 0
    assert compute_tree_accuracy({}, make_random_record(np.random.default_rng(1))) == 0


@pytest.mark.parametrize(
    ('answer', 'expected'), [('abcd', 1), ('abcx', 0.75), ('abxx', 0), ('', 0)]
)
def test_anls_is_thresholded_similarity_to_nearest_answer(answer, expected):
    assert compute_anls(answer, ['nope', ' ABCD']) == expected


def test_anls_of_unanswerable_question_requires_empty_answer():
    assert compute_anls('', []) == 1
    assert compute_anls('a', []) == 0
