"""SeRum: an image encoder, a query decoder, token merge and a text decoder."""

import math
from collections.abc import Collection, Sequence
from typing import Any, override

import numpy as np
import torch
from mmengine.model import stack_batch
from torch import Tensor
from torch.nn import functional as F

from docmm.errors import OptionError
from docmm.models.exportable import ExportableModel, ExportSpec
from docmm.models.task_modules.vocabulary import EncoderDecoderBase, Vocabulary
from docmm.processing.extraction.attention_prior import compute_attention_prior
from docmm.processing.extraction.predictor import ExtractionOptions, NormalizedPage, extract_fields
from docmm.processing.extraction.queries import (
    ASK_TOKEN,
    FIND_TOKEN,
    MODES,
    READ_TOKEN,
    RECORD_TOKEN,
    sample_training_queries,
)
from docmm.registry import MODELS
from docmm.runtime.beam_search import END
from docmm.structures.labels import FieldsLabel
from docmm.structures.record import (
    BYTE_TOKENS,
    CLOSE_TOKEN,
    ITEM_TOKEN,
    get_key_name,
    make_key_token,
)

from . import losses
from .targets import build_query_arrays, pad_regions

# Bounds the attention bias, so that the decoder can attend to tokens outside an incorrect mask.
_TOKEN_SCORE_EPSILON = 1e-4


@MODELS.register_module()
class SeRum(EncoderDecoderBase, ExportableModel):
    """Extracts fields without OCR. It trains on batches, and predicts one page at a time.

    Args:
        backbone, neck, encoder: Applied in this order to compute the image tokens. The encoder
            receives the first feature map.
        query_decoder: Predicts a mask for each query.
        merge: Reduces the number of image tokens.
        decoder: The text decoder.
        keys: The names of the top-level fields.
        inner_keys: The names inside nested fields.
        modes: The trained subset of ``prompt``, ``total``, ``question`` and ``spotting``. The last
            comprises the three pre-training tasks, which need line labels.
        background_value, foreground_value: The backbone's inputs for pixel values 0 and 255.
        keep_ratio: The default fraction of the image tokens that is kept at inference.
        total_keep_ratio: The same, when all fields are decoded as one sequence.
        min_token_count: At inference, the minimum token count that a keep ratio multiplies. The
            fields of a short receipt cover as many tokens as those of a long one.
        max_length: The maximum number of tokens in a decoded sequence.
        train_cfg: ``keep_ratios``, the range from which the keep ratio is sampled;
            ``max_sampled_queries``, the maximum number of questions, and of lines, for each page;
            ``gt_mask_ratio``, the probability that a query is decoded with its ground-truth mask;
            and ``attention_loss_weight``.
        test_cfg: The arguments of ``ExtractionOptions``.
        data_preprocessor, init_cfg: As for mmengine's ``BaseModel``.

    Attributes:
        localized_ratio_ema: The moving average, over training steps, of the fraction of characters
            with a known position. Inference uses the attention prior if it exceeds 0.5.

    Raises:
        OptionError: ``modes`` contains an unknown mode.
    """

    localized_ratio_ema: Tensor

    def __init__(
        self,
        backbone: dict,
        encoder: dict,
        query_decoder: dict,
        merge: dict,
        decoder: dict,
        neck: dict | None = None,
        keys: Sequence[str] = (),
        inner_keys: Sequence[str] = (),
        modes: Sequence[str] = MODES,
        background_value: float = 1.0,
        foreground_value: float = -1.0,
        keep_ratio: float = 0.1,
        total_keep_ratio: float = 0.5,
        min_token_count: int = 0,
        max_length: int = 1500,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        if not set(modes) <= set(MODES):
            raise OptionError(f'modes must be among {list(MODES)}, got {modes!r}')
        self.backbone = MODELS.build(backbone)
        self.neck = MODELS.build(neck) if neck else torch.nn.Identity()
        tokens = [
            *BYTE_TOKENS,
            ITEM_TOKEN,
            CLOSE_TOKEN,
            RECORD_TOKEN,
            ASK_TOKEN,
            FIND_TOKEN,
            READ_TOKEN,
        ]
        tokens += [make_key_token(key) for key in keys]
        tokens += [make_key_token(key, True) for key in inner_keys]
        self.build_encoder_decoder(Vocabulary(tokens, caseless=BYTE_TOKENS[128:]), encoder, decoder)
        widths = {'in_channels': self.encoder.channels, 'channels': self.decoder.channels}
        self.query_decoder = MODELS.build(query_decoder | widths)
        self.merge = MODELS.build(merge | {'channels': self.encoder.channels})
        self.keys = list(dict.fromkeys(keys))
        self.modes = list(modes)
        self.background_value = background_value
        self.foreground_value = foreground_value
        self.keep_ratio = keep_ratio
        self.total_keep_ratio = total_keep_ratio
        self.min_token_count = min_token_count
        self.max_length = max_length
        self.register_buffer('localized_ratio_ema', torch.zeros(()))
        self.train_cfg = train_cfg or {}
        self.test_cfg = test_cfg or {}

    @property
    @override
    def settings(self) -> dict[str, Any]:
        return super().settings | {
            'keep_ratio': self.keep_ratio,
            'total_keep_ratio': self.total_keep_ratio,
            'min_token_count': self.min_token_count,
            'modes': self.modes,
            'keys': self.keys if {'prompt', 'total'} & set(self.modes) else [],
            'use_attention_prior': bool(self.localized_ratio_ema > 0.5),
        }

    @override
    def format_vocabulary_hint(
        self, unknown_tokens: Collection[str], label_tokens: Collection[str]
    ) -> str:
        names = {token: get_key_name(token) for token in label_tokens}
        keys = [name for token, name in names.items() if token == make_key_token(name)]
        inner_keys = [name for token, name in names.items() if token == make_key_token(name, True)]
        return f'with model = dict({keys=}, {inner_keys=})'

    def _run_query_decoder(self, images: Tensor, prompts: Tensor) -> tuple[Tensor, ...]:
        """Return the image features, followed by the outputs of ``QueryDecoder.forward``."""
        scale = (self.foreground_value - self.background_value) / 255
        feature_maps = self.neck(self.backbone(self.background_value + images.float() * scale))
        features = self.encoder(feature_maps[0])[0]
        valid_mask = (prompts != END)[..., None].float()
        return features, *self.query_decoder(features, self.decoder.embedding(prompts), valid_mask)

    @property
    def _read_embedding(self) -> Tensor:
        """The text decoder's condition for a query without a prompt."""
        return self.decoder.embedding.weight[self.vocabulary.ids[READ_TOKEN]]

    def _locate_queries(self, image: Tensor, prompts: Tensor) -> tuple[Tensor, ...]:
        """Return one page's features, conditions, presence, masks and token scores."""
        features, embeddings, presence_logits, mask_logits = self._run_query_decoder(
            image, prompts[None]
        )
        learned_count = self.query_decoder.num_learned_queries
        masks = mask_logits[-1].sigmoid()
        line_conditions = self._read_embedding.expand(learned_count, -1)
        conditions = torch.cat([line_conditions, embeddings[0, learned_count:]])
        token_scores = self.query_decoder.compute_token_scores(masks)[0]
        return features, conditions, presence_logits[-1, 0].sigmoid(), masks[0], token_scores

    def _merge_tokens(
        self, features: Tensor, ranking_scores: Tensor, token_scores: Tensor, keep_count: Any
    ) -> tuple[Tensor, ...]:
        """Return the kept tokens' indices, each query's attention bias, and the decoder memory."""
        merged, kept_indices = self.merge(features.flatten(1, 2), ranking_scores, keep_count)
        gather_indices = kept_indices[:, None].expand(-1, token_scores.shape[1], -1)
        bias = (token_scores.gather(2, gather_indices) + _TOKEN_SCORE_EPSILON).log()
        return kept_indices, bias, *self.decoder.compute_cross_attention_kv(merged)

    @override
    def get_export_specs(self) -> dict[str, ExportSpec]:
        channels = self.encoder.channels
        locate_inputs: list[tuple[Tensor, tuple[int, ...]]] = [
            (torch.zeros(1, 1, 64, 96, dtype=torch.uint8), (2, 3)),
            (torch.ones(2, 3, dtype=torch.long), (0, 1)),
        ]
        merge_inputs = [
            (torch.zeros(1, 3, 4, channels), (1, 2)),
            (torch.zeros(1, 12), (1,)),
            (torch.zeros(1, 2, 12), (1, 2)),
            (torch.tensor(5), ()),
        ]
        return {
            'locate': ExportSpec(self._locate_queries, locate_inputs),
            'merge': ExportSpec(self._merge_tokens, merge_inputs),
            'step': self.decoder.get_step_export_spec(channels),
        }

    def _compute_text_losses(
        self,
        features: Tensor,
        stride: int,
        conditions: Tensor,
        masks: Tensor,
        batch: dict[str, Tensor],
    ) -> dict[str, Tensor]:
        """Run the text decoder with teacher forcing. ``masks`` bias each query's attention."""
        masks = masks * batch['has_text'][..., None, None]
        token_scores = self.query_decoder.compute_token_scores(masks)
        _, query_count, token_count = token_scores.shape
        keep_ratio = np.random.uniform(*self.train_cfg['keep_ratios'])
        # The sampled lines may cover more tokens than `keep_ratio` keeps.
        is_line_token = ((token_scores > 0.2) & ~batch['has_prompt'][..., None]).any(1)
        keep_count = max(math.ceil(keep_ratio * token_count), int(is_line_token.sum(1).max()))
        kept_indices, bias, *memory = self._merge_tokens(
            features, token_scores.detach().amax(1), token_scores, keep_count
        )

        query_indices, positions, input_ids, target_ids = batch['sequences'].unbind(2)
        is_same_query = query_indices[..., None] == query_indices[:, None]
        is_causal = positions[..., None] >= positions[:, None]
        query_one_hot = F.one_hot(query_indices.clamp(min=0), query_count).float()
        width = features.shape[2]
        token_centers = torch.stack([kept_indices % width, kept_indices // width], 2) + 0.5
        last_positions = batch['last_positions'] / stride
        non_initial_count = (positions > 0).sum()
        localized_ratio = last_positions[..., 0].isfinite().sum() / non_initial_count.clamp(min=1)
        self.localized_ratio_ema.lerp_(localized_ratio, 0.1 * (non_initial_count > 0))
        jittered_positions = last_positions + torch.rand_like(last_positions) - 0.5
        log_prior = compute_attention_prior(token_centers, jittered_positions).log().nan_to_num(0)
        logits, _, attention_weights = self.decoder(
            input_ids.clamp(min=0),
            positions.float(),
            query_one_hot @ conditions,
            (is_same_query & is_causal)[:, None].float().log(),
            (query_one_hot @ bias + log_prior)[:, None],
            memory,
        )
        attention_loss = losses.compute_attention_loss(
            attention_weights, token_centers, batch['windows'] / stride
        )
        caseless = batch['caseless'][:, None].expand_as(target_ids).flatten()
        return {
            'loss_text': self.vocabulary.compute_loss(
                logits.flatten(0, 1), target_ids.flatten(), caseless
            ),
            'loss_attention': self.train_cfg['attention_loss_weight'] * attention_loss,
        }

    def loss(self, images: Tensor, labels: Sequence[FieldsLabel]) -> dict[str, Tensor]:
        """Compute the training losses.

        Args:
            images: uint8 of shape ``(pages, 1, H, W)``, with the background at 0.
            labels: The label of each page, in pixels of ``images``.

        Returns:
            Scalar losses by name. For any labels, every term is present and every parameter gets a
            gradient.
        """
        max_sampled_queries = self.train_cfg['max_sampled_queries']
        queries = [
            sample_training_queries(label, self.keys, self.modes, max_sampled_queries)
            for label in labels
        ]
        line_regions = [
            [[line.bbox] for line in label.lines if 'spotting' in self.modes] for label in labels
        ]
        arrays = build_query_arrays(queries, self.vocabulary, self.train_cfg['gt_mask_ratio'])
        arrays['line_boxes'] = pad_regions(line_regions)
        arrays['caseless'] = np.array([label.caseless for label in labels])
        batch = {name: torch.from_numpy(array).to(images.device) for name, array in arrays.items()}
        features, embeddings, presence_logits, mask_logits = self._run_query_decoder(
            images, batch['prompts']
        )

        learned_count = self.query_decoder.num_learned_queries
        with torch.autocast(images.device.type, enabled=False):
            mask_shape = mask_logits.shape[3:]
            gt_masks, gt_line_masks = (
                losses.rasterize_boxes(batch[name] * mask_shape[0] / images.shape[2], mask_shape)
                for name in ('boxes', 'line_boxes')
            )
            line_presence_logits = presence_logits[:, :, :learned_count]
            line_mask_logits = mask_logits[:, :, :learned_count]
            prompt_presence_logits = presence_logits[:, :, learned_count:]
            prompt_mask_logits = mask_logits[:, :, learned_count:]
            has_mask_target = batch['has_mask_target']
            has_lines = gt_line_masks.flatten(1).any(1, keepdim=True)
            gt_text_mask = (gt_masks * has_mask_target[..., None, None]).amax(1)
            gt_text_mask = gt_text_mask.maximum(gt_line_masks.amax(1))
            is_supervised = torch.cat([has_lines.expand(-1, learned_count), has_mask_target], 1)
            line_counts = list(map(len, line_regions))
            mask_losses = {
                'loss_match': losses.compute_prompt_loss(
                    prompt_presence_logits, prompt_mask_logits, gt_masks, has_mask_target
                ),
                'loss_lines': losses.compute_line_loss(
                    line_presence_logits, line_mask_logits, gt_line_masks, line_counts
                ),
                'loss_constraint': losses.compute_constraint_loss(
                    mask_logits[-1], is_supervised, gt_text_mask
                ),
            }
        masks = torch.where(
            batch['use_gt_mask'][..., None, None], gt_masks, prompt_mask_logits[-1].sigmoid()
        )
        conditions = torch.where(
            batch['has_prompt'][..., None], embeddings[:, learned_count:], self._read_embedding
        )
        stride = images.shape[2] // features.shape[1]
        return mask_losses | self._compute_text_losses(features, stride, conditions, masks, batch)

    def forward(self, inputs: list[Tensor], data_samples: Any = None, mode: str = 'tensor') -> Any:
        """Run the model in one of mmengine's modes.

        Args:
            inputs: For each page, uint8 of shape ``(1, H, W)`` with the background at 0.
            data_samples: A ``DocumentDataSample`` for each page.
            mode: ``loss``, ``predict`` or ``tensor``.

        Returns:
            By mode: the losses; ``data_samples`` with ``pred_extraction`` and ``warnings`` set; or
            each page's mask logits for the learned queries and one placeholder prompt.
        """
        if mode == 'loss':
            return self.loss(stack_batch(inputs), [sample.gt_label for sample in data_samples])
        if mode == 'tensor':
            prompts = inputs[0].new_ones(1, 1, 1, dtype=torch.long)
            outputs = (self._run_query_decoder(image[None], prompts) for image in inputs)
            return tuple(mask_logits[-1, 0] for *_, mask_logits in outputs)
        for image, sample in zip(inputs, data_samples, strict=True):
            questions = []
            if 'question' in self.modes:
                questions += [question.text for question in sample.gt_label.questions]
                questions += sample.gt_label.unlabeled_questions
            options = ExtractionOptions(questions=questions, **self.test_cfg)
            sample.warnings = []
            page = NormalizedPage(
                image[0].cpu().numpy(), sample.matrix, sample.ori_shape, sample.warnings
            )
            (sample.pred_extraction,) = extract_fields(self, [page], options)
        return data_samples
