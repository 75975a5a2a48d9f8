"""Grammar-constrained decoding, with table lookups that need no transfer from the device."""

from collections.abc import Sequence

import numpy as np

from docmm.latex.grammar import START_STATE, State, get_replacement, get_token_role
from docmm.runtime.backend import Array
from docmm.runtime.beam_search import END, Decoder

MAX_ARRAY_COLUMNS = 16
_MAX_REPLACEMENT_LENGTH = 3  # frames that replace the top of the stack in one transition


class GrammarTransitionTable:
    """The transitions of :mod:`docmm.latex.grammar` for every reachable frame, as arrays.

    Frames are identified by index, and the start frame has index 0.

    Args:
        vocabulary: The token of each ID.

    Attributes:
        token_roles: The index of each token's equivalence class, shape ``(tokens,)``.
        token_masks: 0, or minus infinity where a token is not allowed. Shape ``(frames, tokens)``.
            ``<unk>`` is never allowed. ``END`` is always allowed, and the predictor closes any open
            groups: otherwise a model that has consumed its input would decode until ``max_length``.
        replacements: The zero-padded frames that replace the top of the stack, shape
            ``(frames, roles, 3)``.
        depth_changes: The change in stack depth, shape ``(frames, roles)``.
    """

    def __init__(self, vocabulary: Sequence[str]) -> None:
        token_by_role = {get_token_role(token): token for token in vocabulary}
        role_indices = {role: index for index, role in enumerate(token_by_role)}
        self.token_roles = np.array([role_indices[get_token_role(token)] for token in vocabulary])

        frames = list(START_STATE)
        frame_indices = {START_STATE[0]: 0}
        # The distinct transitions. Transition 0 stands for a token that is not allowed.
        transition_indices: dict[State | None, int] = {None: 0}
        depth_changes = [0]
        replacements = [[0] * _MAX_REPLACEMENT_LENGTH]
        flat_table = []
        for top in frames:  # Breadth-first search: the loop appends newly reached frames.
            for token in token_by_role.values():
                replacement = None if token == '<unk>' else get_replacement(top, token)
                if replacement and replacement[-1].column_count > MAX_ARRAY_COLUMNS:
                    replacement = None
                if replacement is not None and replacement not in transition_indices:
                    for frame in replacement:
                        if frame not in frame_indices:
                            frame_indices[frame] = len(frames)
                            frames.append(frame)
                    transition_indices[replacement] = len(replacements)
                    depth_changes.append(len(replacement) - 1)
                    padding = [0] * (_MAX_REPLACEMENT_LENGTH - len(replacement))
                    replacements.append([frame_indices[frame] for frame in replacement] + padding)
                flat_table.append(transition_indices[replacement])

        table = np.reshape(flat_table, (len(frames), -1))
        self.token_masks = np.where(table, 0, -np.inf).astype(np.float32)[:, self.token_roles]
        self.token_masks[:, END] = 0
        self.replacements = np.array(replacements, np.int32)[table]
        self.depth_changes = np.array(depth_changes, np.int32)[table]


class GrammarConstrainedDecoder:
    """Wraps a decoder, and masks the tokens that the grammar forbids. Each beam has a frame stack.

    Args:
        decoder: The unconstrained decoder.
        table: The transitions for its vocabulary.
        beam_count: The total number of beams, ``batch_size * beam_size``.
        max_length: The maximum number of decoded tokens.
    """

    def __init__(
        self, decoder: Decoder, table: GrammarTransitionTable, beam_count: int, max_length: int
    ) -> None:
        self.decoder = decoder
        self.ops = decoder.ops
        to_device = self.ops.to_device
        self._token_roles = to_device(table.token_roles)
        self._token_masks = to_device(table.token_masks)
        self._replacements = to_device(table.replacements)
        self._depth_changes = to_device(table.depth_changes)
        stack_size = _MAX_REPLACEMENT_LENGTH * (max_length + 1)
        self._stacks = to_device(np.zeros((beam_count, stack_size), np.int32))
        self._depths = to_device(np.zeros(beam_count, np.int64))
        self._beam_indices = to_device(np.arange(beam_count))
        self._replacement_offsets = to_device(np.arange(_MAX_REPLACEMENT_LENGTH))
        self._is_first_step = True

    def step(self, tokens: Array) -> Array:
        """See :meth:`docmm.runtime.beam_search.Decoder.step`."""
        rows = self._beam_indices[: len(self._depths)]
        if not self._is_first_step:
            top_frames = self._stacks[rows, self._depths]
            roles = self._token_roles[tokens.ravel()]
            columns = self._depths[:, None] + self._replacement_offsets
            self._stacks[rows[:, None], columns] = self._replacements[top_frames, roles]
            # The stack of a finished beam is irrelevant, but its depth must remain a valid index.
            self._depths = abs(self._depths + self._depth_changes[top_frames, roles])
        self._is_first_step = False
        log_probabilities = self.decoder.step(tokens)
        masks = self._token_masks[self._stacks[rows, self._depths]]
        return log_probabilities + masks.reshape(log_probabilities.shape)

    def reorder(self, parents: Array) -> None:
        """See :meth:`docmm.runtime.beam_search.Decoder.reorder`."""
        self.decoder.reorder(parents)
        rows = parents.ravel()
        self._stacks = self._stacks[rows]
        self._depths = self._depths[rows]
