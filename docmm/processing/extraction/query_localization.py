"""Predicts the mask of each query on a page, and decodes the text of the masked regions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from docmm.runtime.backend import Array, InferenceBackend
from docmm.runtime.beam_search import Hypothesis, run_beam_search
from docmm.structures.record import make_key_token

from .cached_decoder import CachedBeamDecoder, DecoderInputs
from .queries import ASK_TOKEN, RECORD_TOKEN, make_text_prompt


def pad_prompts(prompts: Sequence[Sequence[str]], token_ids: dict[str, int]) -> np.ndarray:
    """Encode prompts, and pad them with the end token.

    Args:
        prompts: The tokens of each prompt.
        token_ids: The ID of each token.

    Returns:
        int64 of shape ``(prompts, max_length)``.
    """
    padded = np.zeros((len(prompts), max(map(len, prompts))), np.int64)
    for row, prompt in zip(padded, prompts, strict=True):
        row[: len(prompt)] = [token_ids[token] for token in prompt]
    return padded


class DecodedText(NamedTuple):
    """The result of greedy decoding for one query.

    Attributes:
        hypothesis: The decoded sequence.
        attention_map: Cross-attention summed over the steps, with the feature map's ``(H, W)``.
    """

    hypothesis: Hypothesis
    attention_map: np.ndarray


class LocalizedPage:
    """An encoded page, with the query decoder's outputs.

    The order of the queries is: lines, record, keys, questions.

    Args:
        model: A backend with the functions ``locate`` and ``merge``.
        image: The normalized page, uint8 of shape ``(height, width)``.
        questions: Questions in free text.

    Attributes:
        features: The image tokens on the backend's device, shape ``(1, H, W, channels)``.
        conditions: The query embeddings, shape ``(queries, channels)``.
        presence: The probability that the page has each query's item, shape ``(queries,)``.
        masks: Probabilities of shape ``(queries, mask_height, mask_width)``.
        token_scores: The relevance of each image token, shape ``(queries, H * W)``.
        record_index: The index of the record query, which equals the number of line queries.
        rows: The query index of each key.
    """

    features: Array

    def __init__(
        self, model: InferenceBackend, image: np.ndarray, questions: Sequence[str] = ()
    ) -> None:
        self.model = model
        self.settings = model.settings
        keys = self.settings['keys']
        prompts = [[RECORD_TOKEN], *([make_key_token(key)] for key in keys)]
        prompts += [make_text_prompt(ASK_TOKEN, question) for question in questions]
        token_ids = {token: index for index, token in enumerate(self.settings['vocabulary'])}
        locate = model.get_function('locate')
        self.features, *outputs = locate(image[None, None], pad_prompts(prompts, token_ids))
        arrays = map(model.ops.to_numpy, outputs)
        self.conditions, self.presence, self.masks, self.token_scores = arrays
        self.record_index = len(self.masks) - len(prompts)
        self.key_indices = {key: index for index, key in enumerate(keys, self.record_index + 1)}

    def build_decoder_inputs(
        self, query_indices: Sequence[int], scoring_indices: Sequence[int], keep_ratio: float
    ) -> DecoderInputs:
        """Merge the image tokens, and build the text decoder's inputs.

        Args:
            query_indices: The queries to decode.
            scoring_indices: The queries whose maximum score ranks the image tokens.
            keep_ratio: The fraction of the tokens to keep. The token count that it multiplies is
                at least the setting ``min_token_count``.

        Returns:
            The inputs for ``query_indices``.
        """
        token_count = self.token_scores.shape[1]
        keep_count = math.ceil(keep_ratio * max(token_count, self.settings['min_token_count']))
        (kept_indices,), (bias,), *memory = self.model.get_function('merge')(
            self.features,
            self.token_scores[None, list(scoring_indices)].max(1),
            self.token_scores[None, list(query_indices)],
            np.array(min(keep_count, token_count), np.int64),
        )
        y, x = np.divmod(self.model.ops.to_numpy(kept_indices), self.features.shape[2])
        conditions = self.conditions[list(query_indices)]
        return DecoderInputs(conditions, bias, memory, np.stack([x, y], 1))


def decode_pages(
    pages: Sequence[LocalizedPage],
    query_indices: Sequence[int],
    scoring_indices: Sequence[int],
    keep_ratio: float,
) -> list[list[DecodedText]]:
    """Decode the same queries of several pages in one greedy search.

    Args:
        pages: Pages that one model encoded.
        query_indices, scoring_indices, keep_ratio: See :meth:`LocalizedPage.build_decoder_inputs`.

    Returns:
        For each page, one result for each of ``query_indices``.
    """
    query_count = len(query_indices)
    if not query_count:
        return [[] for _ in pages]
    model = pages[0].model
    settings = model.settings
    page_inputs = [
        page.build_decoder_inputs(query_indices, scoring_indices, keep_ratio) for page in pages
    ]
    decoder = CachedBeamDecoder(model, page_inputs, settings['use_attention_prior'])
    beams = iter(run_beam_search(decoder, len(pages) * query_count, 1, settings['max_length']))
    results = []
    for page, inputs, sums in zip(pages, page_inputs, decoder.get_attention_sums(), strict=True):
        attention_maps = np.zeros((query_count, *page.features.shape[1:3]), np.float32)
        x, y = inputs.token_positions.T
        attention_maps[:, y, x] = sums
        results.append(
            [DecodedText(next(beams)[0], attention_map) for attention_map in attention_maps]
        )
    return results
