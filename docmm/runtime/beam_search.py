"""Batched beam search for every autoregressive decoder. Greedy search is ``beam_size=1``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .backend import Array, NumpyOps

END = 0
"""The ID of the end-of-sequence token, which is also the start token."""

# A loop is a periodic suffix. The minimum lengths, in tokens, exceed any row of a matrix.
_MIN_LOOP_LENGTH_BY_PERIOD = {period: max(80, 12 * period) for period in range(1, 41)}
_LOOP_CHECK_INTERVAL = 16  # steps
_LOOP_PENALTY = 7.0  # subtracted from the score of a looping beam, so that another beam can win
_EARLY_EOS_PENALTY = 0.15  # per step; tuned on synthetic formulas
_MIN_COMPACTION_RATIO = 1 / 8  # Removing fewer completed inputs does not repay copying the rest.


class Decoder(Protocol):
    """The decoding state of ``beam_size`` beams for each input, in a runtime's native arrays."""

    ops: NumpyOps

    def step(self, tokens: Array) -> Array:
        """Advance every beam by one token.

        Args:
            tokens: The last token ID of each beam, shape ``(batch, beam_size)``.

        Returns:
            Log-probabilities of the next token, shape ``(batch, beam_size, vocabulary_size)``.
        """

    def reorder(self, parents: Array) -> None:
        """Replace the state of each beam with that of its parent.

        Args:
            parents: Indices into the flattened ``batch * beam_size`` beams, shape
                ``(new_batch, beam_size)``. A completed input has no row, and leaves the batch.
        """


@dataclass
class Hypothesis:
    """One decoded sequence.

    Attributes:
        tokens: The token IDs, without :data:`END`.
        log_probabilities: One for each token, and one for the final step.
        is_finished: False if the sequence was truncated at ``max_length``.
        is_looping: The sequence was terminated because it kept repeating.
    """

    tokens: list[int]
    log_probabilities: list[float]
    is_finished: bool
    is_looping: bool

    @property
    def score(self) -> float:
        """The probability of the whole sequence."""
        return float(np.exp(sum(self.log_probabilities)))


def _detect_loops(tokens: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of ``tokens``, shape ``(n, length)``, that end in a loop."""
    is_looping = np.zeros(len(tokens), bool)
    for period, length in _MIN_LOOP_LENGTH_BY_PERIOD.items():
        if period + length > tokens.shape[1]:
            break
        is_looping |= (tokens[:, -length:] == tokens[:, -length - period : -period]).all(1)
    return is_looping


def _make_hypothesis(
    token_history: np.ndarray, score_history: np.ndarray, max_length: int
) -> Hypothesis:
    """Convert the histories of one beam, which begin with the start token and a score of 0."""
    tokens = token_history[1:].tolist()
    finished = END in tokens
    length = tokens.index(END) if finished else max_length
    log_probabilities = np.diff(score_history[: length + 2]).tolist()
    # The search terminates a beam exactly when it ends in a loop at one of the checks.
    ended_at_check = finished and length % _LOOP_CHECK_INTERVAL == 0
    looped = ended_at_check and bool(_detect_loops(token_history[None, 1 : length + 1])[0])
    return Hypothesis(tokens[:length], log_probabilities, finished, looped)


class _Beams:
    """The beams of all active inputs, on the device, with one row per beam.

    Attributes:
        tokens: The last token. It is :data:`END` for a beam whose score is minus infinity.
        scores: The sum of log-probabilities and penalties.
        is_finished: The beam can only be extended with :data:`END`.
        may_have_finished: False if the host knows that no beam is finished.
        token_history: Column ``n`` is ``tokens`` after ``n`` steps. It grows in blocks.
        score_history: The same for ``scores``.
    """

    def __init__(self, ops: NumpyOps, batch_size: int, beam_size: int) -> None:
        beam_count = batch_size * beam_size
        self.ops = ops
        self.tokens = ops.to_device(np.full(beam_count, END, np.int64))
        # The beams of an input start out identical, so only the first is expanded.
        self.scores = ops.to_device(np.tile([0.0] + [-np.inf] * (beam_size - 1), batch_size))
        self.is_finished = self.scores == -np.inf
        self.may_have_finished = True
        history_shape = (beam_count, 1 + _LOOP_CHECK_INTERVAL)
        self.token_history = ops.to_device(np.full(history_shape, END, np.int64))
        self.score_history = ops.to_device(np.zeros(history_shape))

    def stop_loops(self) -> None:
        """Penalize and finish the beams that end in a loop. The histories must be full."""
        tokens = self.ops.to_numpy(self.token_history)[:, 1:]
        is_looping = self.ops.to_device(_detect_loops(tokens)) & ~self.is_finished
        self.scores = self.scores - _LOOP_PENALTY * is_looping
        self.is_finished = self.is_finished | is_looping
        self.may_have_finished = True

    def extend_histories(self) -> None:
        """Allocate the columns for the steps up to the next loop check."""
        shape = (len(self.tokens), _LOOP_CHECK_INTERVAL)
        token_block = self.ops.to_device(np.full(shape, END, np.int64))
        score_block = self.ops.to_device(np.zeros(shape))
        self.token_history = self.ops.lib.concatenate([self.token_history, token_block], 1)
        self.score_history = self.ops.lib.concatenate([self.score_history, score_block], 1)

    def append_tokens(self, step: int, parents: Array, tokens: Array, scores: Array) -> None:
        """Replace the beams with the beams ``parents``, each extended by one of ``tokens``."""
        self.tokens = self.ops.lib.where(scores == -np.inf, END, tokens)
        self.scores = scores
        self.is_finished = self.tokens == END
        self.may_have_finished = True
        self.token_history = self.token_history[parents]
        self.score_history = self.score_history[parents]
        self.token_history[:, step + 1] = self.tokens
        self.score_history[:, step + 1] = scores

    def select_rows(self, rows: Array) -> None:
        """Keep only the beams with the indices ``rows``."""
        self.tokens = self.tokens[rows]
        self.scores = self.scores[rows]
        self.is_finished = self.is_finished[rows]
        self.token_history = self.token_history[rows]
        self.score_history = self.score_history[rows]


def run_beam_search(
    decoder: Decoder,
    batch_size: int,
    beam_size: int,
    max_length: int,
    n_best: int = 1,
    expected_lengths: Sequence[float] | None = None,
) -> list[list[Hypothesis]]:
    """Decode a batch with beam search.

    Scores are summed log-probabilities. They never increase, so an input is complete once its top
    ``n_best`` beams have finished. The host checks that every ``decoder.ops.sync_interval`` steps.

    Args:
        decoder: The initial state of ``batch_size * beam_size`` beams.
        batch_size: The number of inputs.
        beam_size: The number of beams per input.
        max_length: The maximum number of tokens per hypothesis.
        n_best: The maximum number of hypotheses per input, at most ``beam_size``.
        expected_lengths: The estimated output length of each input, in tokens. Until that step,
            ``_EARLY_EOS_PENALTY`` is subtracted from every finished beam at each step at which the
            top beam is unfinished. This offsets the bias of summed log-probabilities toward
            hypotheses that skip most of a long input.

    Returns:
        The hypotheses of each input, the best first.
    """
    ops = decoder.ops
    beams = _Beams(ops, batch_size, beam_size)
    active_inputs = np.arange(batch_size)
    penalty_limits = ops.to_device(np.reshape(expected_lengths or [0] * batch_size, (-1, 1)))
    results: list[list[Hypothesis]] = [[] for _ in range(batch_size)]
    for step in range(max_length + 1):
        log_probabilities = decoder.step(beams.tokens.reshape(-1, beam_size))
        log_probabilities = log_probabilities.reshape(len(beams.tokens), -1)
        if step == 0:
            vocabulary_size = log_probabilities.shape[1]
            is_end = np.arange(vocabulary_size) == END
            end_only = ops.to_device(np.where(is_end, 0, -np.inf).astype(np.float32))
            # The flat index of each input's first candidate.
            offsets = ops.to_device(np.arange(batch_size)[:, None] * beam_size * vocabulary_size)
        elif step % _LOOP_CHECK_INTERVAL == 0:
            if step > _MIN_LOOP_LENGTH_BY_PERIOD[1]:  # No shorter sequence contains a loop.
                beams.stop_loops()
            beams.extend_histories()

        scores = beams.scores
        if beams.may_have_finished:
            if beam_size > 1:
                is_finished = beams.is_finished.reshape(-1, beam_size)
                is_early = is_finished & (~is_finished[:, :1] & (penalty_limits > step))
                scores = scores - _EARLY_EOS_PENALTY * is_early.ravel()
            log_probabilities = ops.lib.where(
                beams.is_finished[:, None], end_only, log_probabilities
            )
        candidate_scores = (log_probabilities + scores[:, None]).reshape(len(active_inputs), -1)
        selected = (ops.get_topk_indices(candidate_scores, beam_size) + offsets).ravel()
        parents = selected // vocabulary_size
        tokens = selected % vocabulary_size
        beams.append_tokens(step, parents, tokens, candidate_scores.ravel()[selected])

        if step == max_length or (step + 1) % ops.sync_interval == 0:
            # This transfer provides both the stopping criterion and the tokens of the results.
            history_shape = (len(active_inputs), beam_size, -1)
            host_tokens = ops.to_numpy(beams.token_history).reshape(history_shape)
            has_ended = host_tokens[:, :, step + 1] == END
            beams.may_have_finished = bool(np.count_nonzero(has_ended))
            is_complete = has_ended[:, :n_best].all(1) | (step == max_length)
            if np.count_nonzero(is_complete) >= _MIN_COMPACTION_RATIO * len(active_inputs):
                host_scores = ops.to_numpy(beams.score_history).reshape(history_shape)
                for row in np.flatnonzero(is_complete).tolist():
                    histories = zip(
                        host_tokens[row, :n_best], host_scores[row, :n_best], strict=True
                    )
                    results[active_inputs[row]] = [
                        _make_hypothesis(token_history[: step + 2], score_history, max_length)
                        for token_history, score_history in histories
                        if score_history[step + 1] > -np.inf
                    ]
                active_inputs = active_inputs[~is_complete]
                if not len(active_inputs):
                    break
                active_rows = ops.to_device(np.flatnonzero(~is_complete.repeat(beam_size)))
                beams.select_rows(active_rows)
                parents = parents[active_rows]
                penalty_limits = penalty_limits[active_rows[::beam_size] // beam_size]
                offsets = offsets[: len(active_inputs)]
        decoder.reorder(parents.reshape(-1, beam_size))
    return results
