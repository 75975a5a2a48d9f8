"""A model's vocabulary, stored with its weights so that fine-tuning can match rows by token."""

import json
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any, override

import torch
from torch import Tensor, nn

from docmm.registry import MODELS

UNKNOWN_ID = 1


class Vocabulary:
    """Maps tokens to IDs. ID 0 is the end token, and ID 1 is the unknown token.

    Args:
        tokens: The remaining tokens, in order. Duplicates are dropped.
        caseless: Tokens that have no case variant although ``str.swapcase`` changes them.

    Attributes:
        tokens: The token of each ID.
        ids: The ID of each token.
        swapped_case_ids: For each ID, that of its case variant, or the same ID if there is none.
    """

    def __init__(self, tokens: Iterable[str], caseless: Container[str] = ()) -> None:
        self.tokens = list(dict.fromkeys(['</s>', '<unk>', *tokens]))
        self.ids = {token: index for index, token in enumerate(self.tokens)}
        self.swapped_case_ids = [
            index if token in caseless else self.ids.get(token.swapcase(), index)
            for index, token in enumerate(self.tokens)
        ]

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """Convert tokens to IDs.

        Args:
            tokens: Any tokens.

        Returns:
            Their IDs, with ``UNKNOWN_ID`` for those outside the vocabulary.
        """
        return [self.ids.get(token, UNKNOWN_ID) for token in tokens]

    def compute_loss(
        self, logits: Tensor, targets: Tensor, caseless: Tensor | bool, smoothing: float = 0.0
    ) -> Tensor:
        """Compute the cross-entropy, optionally ignoring case.

        Args:
            logits: Shape ``(n, vocabulary)``.
            targets: IDs of shape ``(n,)``. Negative values are padding.
            caseless: Whether either case of a target is correct; one value, or shape ``(n,)``.
            smoothing: The label smoothing weight.

        Returns:
            The mean over the targets that are not padding.
        """
        is_valid = targets >= 0
        targets = targets.clamp(min=0)
        log_probabilities = logits.float().log_softmax(1)
        swapped_targets = targets.new_tensor(self.swapped_case_ids)[targets]
        target_pairs = torch.stack([targets, swapped_targets], 1)
        same_case, swapped_case = log_probabilities.gather(1, target_pairs).T
        ignores_case = (swapped_targets != targets) & caseless
        log_likelihoods = torch.where(ignores_case, same_case.logaddexp(swapped_case), same_case)
        smoothed = log_likelihoods.lerp(log_probabilities.mean(1), smoothing)
        return -(smoothed * is_valid).sum() / is_valid.sum().clamp(min=1)

    def to_tensor(self) -> Tensor:
        """Serialize the tokens for a state dict.

        Returns:
            The bytes of their JSON list, as uint8.
        """
        return torch.tensor(list(json.dumps(self.tokens).encode()), dtype=torch.uint8)

    def remap_token_rows(
        self, state_dict: dict[str, Tensor], tokens_key: str, current_weights: Mapping[str, Tensor]
    ) -> None:
        """Reorder the per-token rows of a state dict to match this vocabulary, in place.

        Args:
            state_dict: The loaded tensors.
            tokens_key: The key of the serialized vocabulary in ``state_dict``.
            current_weights: The model's weights that have one row for each token, by their keys in
                ``state_dict``. They supply the rows of tokens that the stored vocabulary lacks.
        """
        stored_tokens = json.loads(bytes(state_dict[tokens_key].tolist()))
        stored_ids = [index for index, token in enumerate(stored_tokens) if token in self.ids]
        current_ids = [self.ids[stored_tokens[index]] for index in stored_ids]
        state_dict[tokens_key] = self.to_tensor()
        for name, weight in current_weights.items():
            if name in state_dict and state_dict[name].shape[1:] == weight.shape[1:]:
                remapped = weight.detach().clone()
                remapped[current_ids] = state_dict[name][stored_ids].to(remapped)
                state_dict[name] = remapped


class EncoderDecoderBase(nn.Module):
    """An encoder and a decoder that can load weights trained with a different vocabulary."""

    max_length: int

    def build_encoder_decoder(self, vocabulary: Vocabulary, encoder: dict, decoder: dict) -> None:
        """Set ``vocabulary``, ``encoder``, ``decoder`` and the buffer ``tokens``.

        Args:
            vocabulary: The decoder's vocabulary.
            encoder: The config of a module that has the attribute ``channels``.
            decoder: The decoder's config, without ``in_channels`` and ``num_classes``.
        """
        self.vocabulary = vocabulary
        self.encoder = MODELS.build(encoder)
        sizes = {'in_channels': self.encoder.channels, 'num_classes': len(vocabulary.tokens)}
        self.decoder = MODELS.build(decoder | sizes)
        self.register_buffer('tokens', vocabulary.to_tensor())

    @override
    def _load_from_state_dict(  # type: ignore[override]
        self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        tokens_key = f'{prefix}tokens'
        if tokens_key in state_dict:
            names = ('decoder.embedding.weight', 'decoder.classifier.weight')
            current_weights = {prefix + name: self.get_parameter(name) for name in names}
            self.vocabulary.remap_token_rows(state_dict, tokens_key, current_weights)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def format_vocabulary_hint(
        self, unknown_tokens: Collection[str], label_tokens: Collection[str]
    ) -> str:
        """Describe how to add tokens to the vocabulary.

        Args:
            unknown_tokens: The tokens of the labels that the vocabulary lacks.
            label_tokens: All tokens of the labels.

        Returns:
            The text that follows "Add them" in the error message.
        """
        return 'to its dictionary'

    @property
    def settings(self) -> dict[str, Any]:
        """The JSON-serializable values that decoding needs."""
        return {
            'vocabulary': self.vocabulary.tokens,
            'max_length': self.max_length,
            'coverage': getattr(self.decoder, 'coverage', None),
        }
