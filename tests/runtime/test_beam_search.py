import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from docmm.models.exportable import TorchOps
from docmm.models.layers.attention_lstm import AttentionLSTM
from docmm.models.layers.relative_lstm import RelativeLSTM
from docmm.models.layers.stepwise import StepwiseProduct
from docmm.runtime.attention_decoder import AttentionBeamDecoder, EncoderOutput
from docmm.runtime.backend import NumpyOps
from docmm.runtime.beam_search import END, run_beam_search


class FakeDecoder:
    """A decoder whose log-probabilities are ``score_prefix(input_index, prefix)``."""

    ops = NumpyOps()

    def __init__(self, score_prefix, batch_size, beam_size):
        self.score_prefix = score_prefix
        self.beams = [(index, ()) for index in range(batch_size) for _ in range(beam_size)]

    def step(self, tokens):
        self.beams = [
            (index, (*history, token))
            for (index, history), token in zip(self.beams, tokens.ravel().tolist(), strict=True)
        ]
        # The first token of a history is the start token.
        rows = [self.score_prefix(index, history[1:]) for index, history in self.beams]
        return np.reshape(rows, (*tokens.shape, -1))

    def reorder(self, parents):
        self.beams = [self.beams[parent] for parent in parents.ravel()]


def run_fake_search(score_prefix, batch_size, beam_size, max_length, **options):
    decoder = FakeDecoder(score_prefix, batch_size, beam_size)
    return run_beam_search(decoder, batch_size, beam_size, max_length, **options)


def score_randomly(input_index, prefix):
    """Return reproducible log-probabilities of three tokens, and force ``END`` after four steps."""
    if len(prefix) >= 4:
        return np.array([0, -np.inf, -np.inf])
    rng = np.random.default_rng([input_index, len(prefix), *prefix])
    return np.log(rng.dirichlet([1, 2, 2]))


def search_exhaustively(input_index):
    """Return ``(probability, tokens)`` for every sequence of ``score_randomly``, the best first."""
    results = []
    for length in range(5):
        for tokens in itertools.product((1, 2), repeat=length):
            log_probability = sum(
                score_randomly(input_index, tokens[:step])[token]
                for step, token in enumerate((*tokens, END))
            )
            results.append((np.exp(log_probability), list(tokens)))
    return sorted(results, reverse=True)


@pytest.mark.parametrize('n_best', [1, 5, 31])
def test_large_beam_matches_exhaustive_search(n_best):
    results = run_fake_search(score_randomly, 6, 40, 10, n_best=n_best)
    for input_index, hypotheses in enumerate(results):
        scores, sequences = zip(*search_exhaustively(input_index)[:n_best], strict=True)
        assert [hypothesis.tokens for hypothesis in hypotheses] == list(sequences)
        assert [hypothesis.score for hypothesis in hypotheses] == pytest.approx(scores)
        assert all(
            hypothesis.is_finished and not hypothesis.is_looping for hypothesis in hypotheses
        )


def test_beam_size_one_matches_greedy_search():
    for input_index, (hypothesis,) in enumerate(run_fake_search(score_randomly, 8, 1, 10)):
        prefix = ()
        while (token := int(score_randomly(input_index, prefix).argmax())) != END:
            prefix += (token,)
        assert hypothesis.tokens == list(prefix)


def test_expected_lengths_prevent_early_end_only_for_long_inputs():
    def score_prefix(input_index, prefix):
        """Allow either forty 1s or the more probable shortcut 2, 1."""
        if 2 in prefix or len(prefix) == 40:
            return np.log([0.98, 0.01, 0.01] if len(prefix) > 1 else [0.01, 0.98, 0.01])
        return np.log([1e-6, 0.9, 0.1] if not prefix else [1e-6, 0.9, 1e-6])

    (short,), (long,) = run_fake_search(score_prefix, 2, 3, 99, expected_lengths=[5, 40])
    assert short.tokens == [2, 1]
    assert long.tokens == [1] * 40
    assert long.score == pytest.approx(0.9**40 * 0.98)


def test_best_hypothesis_is_independent_of_n_best():
    lengths = [0, 4, 2, 4] * 10
    top_1 = run_fake_search(score_randomly, 40, 5, 10, n_best=1, expected_lengths=lengths)
    top_5 = run_fake_search(score_randomly, 40, 5, 10, n_best=5, expected_lengths=lengths)
    assert [hypotheses[0] for hypotheses in top_1] == [hypotheses[0] for hypotheses in top_5]


@pytest.mark.parametrize(
    ('max_length', 'expected'),
    [(500, ([1, 2] * 48, True, True)), (20, ([1, 2] * 10, False, False))],
    ids=['looped', 'truncated'],
)
def test_repeating_output_is_flagged_as_looped_or_truncated(max_length, expected):
    def score_prefix(input_index, prefix):
        return np.log([(0.009, 0.99, 0.001), (0.009, 0.001, 0.99)][len(prefix) % 2])

    ((hypothesis,),) = run_fake_search(score_prefix, 1, 1, max_length)
    assert (hypothesis.tokens, hypothesis.is_finished, hypothesis.is_looping) == expected


def test_repetition_that_ends_before_loop_check_is_not_flagged():
    def score_prefix(input_index, prefix):
        return np.log([0.01, 0.99] if len(prefix) < 90 else [0.99, 0.01])

    ((hypothesis,),) = run_fake_search(score_prefix, 1, 1, 500)
    assert (hypothesis.tokens, hypothesis.is_finished, hypothesis.is_looping) == (
        [1] * 90,
        True,
        False,
    )


@pytest.mark.parametrize('weight_shape', [(4, 4), (2, 4, 4)])
def test_stepwise_product_gradients_match_autograd(weight_shape):
    torch.manual_seed(0)
    weight = torch.randn(weight_shape, requires_grad=True)
    offsets = torch.randn(2, 3, 4, requires_grad=True)
    initial_state = torch.randn(2, 1, 4, requires_grad=True)
    product = StepwiseProduct(weight, offsets)
    actual = expected = initial_state
    for step in range(3):
        actual = product(actual).tanh()
        expected = (expected @ weight + offsets[:, step, None]).tanh()
    leaves = [weight, offsets, initial_state]
    torch.testing.assert_close(
        torch.autograd.grad(actual.sum(), leaves), torch.autograd.grad(expected.sum(), leaves)
    )


@pytest.mark.parametrize(
    ('decoder_class', 'coverage'),
    [(AttentionLSTM, None), (AttentionLSTM, (3, 5)), (RelativeLSTM, (3, 3))],
)
def test_attention_ignores_padding(decoder_class, coverage):
    torch.manual_seed(0)
    decoder = decoder_class(8, 5, 4, 8, 8, 8, coverage)
    features = torch.randn(1, 4, 6, 8)
    targets = torch.tensor([[3, 2, 4, 0]])
    valid_mask = torch.zeros(1, 4, 6, dtype=torch.bool)
    valid_mask[:, :2, :3] = True
    expected = decoder(features[:, :2, :3], valid_mask[:, :2, :3], targets)
    torch.testing.assert_close(decoder(features, valid_mask, targets), expected)


def test_relative_attention_is_translation_invariant():
    torch.manual_seed(0)
    decoder = RelativeLSTM(8, 5, 4, 8, 8, attention_dim=16)
    features = torch.randn(1, 3, 4, 8)
    backend = SimpleNamespace(
        ops=TorchOps(torch.device('cpu')),
        get_function=lambda _: decoder._decode_step,
        settings={'coverage': decoder.coverage},
    )
    results = []
    for offset in (1, 40):
        shifted_features = torch.nn.functional.pad(features, (0, 0, offset, 0))
        valid_mask = (torch.arange(4 + offset) >= offset).expand(1, 3, -1)[..., None].float()
        state, keys, values = decoder.prepare_memory(shifted_features, valid_mask)
        state[:, -16:] = values[:, 1, offset, -16:]  # Start the focus at the first valid column.
        encoder_output = EncoderOutput(state, keys, values, valid_mask.log())
        beam_decoder = AttentionBeamDecoder(backend, 1, [encoder_output])
        with torch.no_grad():
            results.append([beam_decoder.step(torch.tensor([[token]])) for token in (0, 3, 2, 4)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
