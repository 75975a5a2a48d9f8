"""The metrics of token sequences."""

import numpy as np
import pytest

from docmm.evaluation.functional.formula import score_tokens


def test_token_scores_of_short_predictions_match_expected_values():
    pairs = [('abcde', 'abcde'), ('abcd', 'abcdx'), ('', 'abc')]
    assert score_tokens(pairs) == pytest.approx(
        {
            'bleu': np.exp(1 - 13 / 9),
            'edit_score': 9 / 13,
            'exact': 1 / 3,
            'within_1': 2 / 3,
            'within_2': 2 / 3,
        }
    )


def test_bleu_is_geometric_mean_of_ngram_precisions():
    expected = (4 / 5 * 3 / 4 * 2 / 3 / 2) ** 0.25
    assert score_tokens([('abcdx', 'abcde')])['bleu'] == pytest.approx(expected)
