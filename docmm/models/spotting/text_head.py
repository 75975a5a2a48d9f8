"""The recognition head: RoI masking, followed by an attention decoder."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

import numpy as np
import torch
from torch import Tensor

from docmm.errors import DecodeError, OptionError
from docmm.models.backbones.conv_encoder import make_valid_mask
from docmm.models.exportable import ExportSpec
from docmm.models.layers.roi_extractor import sample_grid
from docmm.models.task_modules.vocabulary import EncoderDecoderBase, Vocabulary
from docmm.processing.spotting.geometry import SamplingGrid, plan_crops
from docmm.registry import MODELS
from docmm.runtime.beam_search import END

_FEATURE_STRIDE = 4  # The stride of the fused feature map, in pixels.


def read_dictionary(path: str | Path) -> list[str]:
    """Read a dictionary file in mmocr's format.

    Args:
        path: A UTF-8 file with one character on each line. A line of one space denotes the space.

    Returns:
        The characters in NFC, in file order.

    Raises:
        DecodeError: The file is not UTF-8.
        OptionError: A line has more than one character.
    """
    try:
        lines = Path(path).read_text('utf-8-sig').split('\n')
    except UnicodeDecodeError:
        raise DecodeError(f'{path}: the text is not UTF-8; save the file as UTF-8') from None
    symbols = [unicodedata.normalize('NFC', line.strip() or line[:1]) for line in lines]
    for line_number, symbol in enumerate(symbols, 1):
        if len(symbol) > 1:
            raise OptionError(f'{path}:{line_number}: expected one character, got {symbol!r:.40}')
    return list(filter(None, symbols))


def _sample_crops(
    fused: Tensor, image_indices: np.ndarray, plans: list[tuple[np.ndarray, SamplingGrid]]
) -> list[Tensor]:
    """Sample all groups in one lookup, because each lookup has a gradient the size of ``fused``."""
    group_points = []  # (image_index, y, x), shape (n, rows, columns, 3)
    for indices, grid in plans:
        components = np.broadcast_arrays(
            image_indices[indices, None, None], grid.ys[:, :, None], grid.xs[:, None]
        )
        group_points.append(np.stack(components, 3))
    feature_maps = fused.permute(0, 2, 3, 1).float()
    all_points = np.concatenate([points.reshape(-1, 3) for points in group_points])
    batch_indices, ys, xs = feature_maps.new_tensor(all_points).T
    samples = sample_grid(
        feature_maps,
        batch_indices.long(),
        ys[:, None] / _FEATURE_STRIDE,
        xs[:, None] / _FEATURE_STRIDE,
    )
    group_samples = samples.split([points.size // 3 for points in group_points])
    return [
        crops.view(*points.shape[:3], -1)
        for crops, points in zip(group_samples, group_points, strict=True)
    ]


@MODELS.register_module()
class MaskedTextHead(EncoderDecoderBase):
    """Recognizes text in axis-aligned boxes of the fused feature map, without rectification.

    Args:
        dictionary: The path of a dictionary file, or a list of characters.
        encoder: The config of the convolutional encoder of the crops.
        decoder: The config of the attention decoder.
        roi_masking: Zero the features outside the instance mask of each word.
        short_side: See :func:`docmm.processing.spotting.geometry.plan_crops`.
        long_side: See :func:`docmm.processing.spotting.geometry.plan_crops`.
        max_length: The maximum number of characters. Longer words train only the detector.
        label_smoothing: The label smoothing of the cross-entropy loss.
    """

    def __init__(
        self,
        dictionary: str | Sequence[str],
        encoder: dict,
        decoder: dict,
        roi_masking: bool = True,
        short_side: int | None = 14,
        long_side: int = 160,
        max_length: int = 64,
        label_smoothing: float = 0.1,
    ) -> None:
        super().__init__()
        symbols = read_dictionary(dictionary) if isinstance(dictionary, str) else dictionary
        self.build_encoder_decoder(Vocabulary(symbols), encoder, decoder)
        self.roi_masking = roi_masking
        self.crop_settings = (_FEATURE_STRIDE, short_side, long_side)
        self.max_length = max_length
        self.label_smoothing = label_smoothing

    @property
    @override
    def settings(self) -> dict[str, Any]:
        return super().settings | {'crop': self.crop_settings}

    def encode_crops(self, crops: Tensor, masks: Tensor, *grid: Tensor) -> tuple[Tensor, Tensor]:
        """Apply RoI masking and the encoder to one group of crops.

        Args:
            crops: Samples of the fused feature map, shape ``(n, rows, columns, channels)``.
            masks: Mask probabilities over each box, shape ``(n, size, size)``.
            *grid: The fields of the group's ``SamplingGrid``, as tensors.

        Returns:
            The channels-last features, and the unpadded ``(rows, columns)`` of each crop in them.
        """
        boxes, sizes, ys, xs = grid
        keep = make_valid_mask(sizes, crops.shape[1:3])[..., None]
        if self.roi_masking:
            x1, y1, x2, y2 = boxes.T[..., None]
            relative_ys = (ys - y1) / (y2 - y1 + 1e-3)
            relative_xs = (xs - x1) / (x2 - x1 + 1e-3)
            mask_indices = torch.arange(masks.shape[0], device=masks.device)
            mask_size = masks.shape[1]
            probabilities = sample_grid(
                masks[..., None], mask_indices, relative_ys * mask_size, relative_xs * mask_size
            )
            keep = keep & (probabilities > 0.5)
        return self.encoder((crops * keep).permute(0, 3, 1, 2), sizes)

    def _encode_boxes(self, fused: Tensor, masks: Tensor, *grid: Tensor) -> tuple[Tensor, ...]:
        """Compute the fields of an ``EncoderOutput`` for a group of boxes in one image."""
        _, crop_sizes, ys, xs = grid
        image_indices = torch.zeros_like(crop_sizes[:, 0])
        crops = sample_grid(fused, image_indices, ys / _FEATURE_STRIDE, xs / _FEATURE_STRIDE)
        features, sizes = self.encode_crops(crops, masks, *grid)
        valid_mask = make_valid_mask(sizes, features.shape[1:3])[..., None].float()
        state, keys, values = self.decoder.prepare_memory(features, valid_mask)
        return state, keys, values, valid_mask.log()

    def get_export_specs(self) -> dict[str, ExportSpec]:
        """Describe the inference functions.

        Returns:
            The specs of ``encode`` and ``step``.
        """
        ((_, grid),) = plan_crops(np.array([(0.0, 0, 40, 20)] * 3), *self.crop_settings)
        inputs: list[tuple[Tensor, tuple[int, ...]]] = [
            (torch.zeros(1, 6, 12, self.encoder.in_channels), (1, 2)),
            (torch.ones(3, 5, 5), (0, 1, 2)),
            (torch.tensor(grid.boxes), (0,)),
            (torch.tensor(grid.sizes), (0,)),
            (torch.tensor(grid.ys), (0, 1)),
            (torch.tensor(grid.xs), (0, 1)),
        ]
        return {
            'encode': ExportSpec(self._encode_boxes, inputs),
            'step': self.decoder.get_step_export_spec(),
        }

    def loss(
        self,
        fused: Tensor,
        image_indices: np.ndarray,
        boxes: np.ndarray,
        masks: np.ndarray,
        texts: Sequence[str],
        is_caseless: np.ndarray,
    ) -> dict[str, Tensor]:
        """Compute the cross-entropy per character of ``n`` words.

        Args:
            fused: The fused feature maps, shape ``(N, channels, H, W)``.
            image_indices: The batch index of each word, shape ``(n,)``.
            boxes: ``(x1, y1, x2, y2)`` in input pixels, shape ``(n, 4)``.
            masks: The instance mask over each box, shape ``(n, size, size)``.
            texts: The transcriptions.
            is_caseless: Whether either letter case is correct for each word, shape ``(n,)``.

        Returns:
            ``loss_text``, which is zero if there are no words.
        """
        has_words = len(texts) > 0
        if not has_words:  # Run a dummy word, so that every parameter receives a gradient.
            image_indices = np.zeros(1, int)
            boxes = np.array([(0.0, 0, 8, 8)])
            masks = np.ones((1, 2, 2), np.float32)
            texts = ['']
            is_caseless = np.zeros(1, bool)
        logits = []
        targets = []
        caseless_flags = []
        plans = plan_crops(boxes, *self.crop_settings)
        group_crops = _sample_crops(fused, image_indices, plans)
        for (indices, grid), crops in zip(plans, group_crops, strict=True):
            inputs = [torch.tensor(array, device=fused.device) for array in (masks[indices], *grid)]
            features, sizes = self.encode_crops(crops, *inputs)
            sequences = [[*self.vocabulary.encode(texts[index]), END] for index in indices]
            padded_length = max(map(len, sequences))
            padded_targets = sizes.new_tensor(
                [sequence + [-1] * (padded_length - len(sequence)) for sequence in sequences]
            )
            is_token = padded_targets >= 0
            valid_mask = make_valid_mask(sizes, features.shape[1:3])
            logits.append(self.decoder(features, valid_mask, padded_targets.clamp(min=0))[is_token])
            targets.append(padded_targets[is_token])
            group_flags = is_token.new_tensor(is_caseless[indices, None])
            caseless_flags.append(group_flags.expand_as(is_token)[is_token])
        loss = self.vocabulary.compute_loss(
            torch.cat(logits), torch.cat(targets), torch.cat(caseless_flags), self.label_smoothing
        )
        return {'loss_text': loss * has_words}
