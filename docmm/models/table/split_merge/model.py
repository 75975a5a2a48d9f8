"""Split-Merge: split the table into a grid, then merge the slots that form one cell."""

from collections.abc import Sequence
from typing import Any, override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.models.exportable import ExportSpec
from docmm.models.image_input import make_example_inputs
from docmm.models.table.recognizer import TableRecognizer
from docmm.processing.table.bands import compute_label_bands, shrink_bands
from docmm.registry import MODELS
from docmm.structures import Table
from docmm.structures.data_sample import TableDataSample

from .heads import MergeHead, SplitHead, compute_split_loss

_BAND_INSET = 1.0  # pixels at both ends of a target band, so that adjacent bands have a gap
_BAND_NOISE_STD = 0.7  # pixels, added to the bands on which the merge head trains


@MODELS.register_module()
class SplitMerge(TableRecognizer):
    """Both stages share a backbone and train jointly, the merge head on the ground-truth grid.

    Args:
        backbone: The backbone's config.
        in_channels: The channels of the backbone's first output.
        stride: The ``(x, y)`` stride of that output.
        channels: The hidden size of the heads.
        merge_dilations: The dilation of each block of the merge head.
        merge_weight: The weight of the merge loss.
        header_weight: The weight of the header loss.
        merge: Whether to merge slots at test time.
        postprocessor: See :class:`TableRecognizer`.
        data_preprocessor: The config of a ``DetDataPreprocessor``.
        init_cfg: mmengine's initialization config.
    """

    def __init__(
        self,
        backbone: dict,
        in_channels: int,
        stride: tuple[int, int],
        channels: int = 64,
        merge_dilations: Sequence[int] = (1, 2, 1),
        merge_weight: float = 3.0,
        header_weight: float = 0.5,
        merge: bool = True,
        postprocessor: str = 'split-merge',
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(postprocessor, data_preprocessor=data_preprocessor, init_cfg=init_cfg)
        self.backbone = MODELS.build(backbone)
        self.row_stride = stride[1]
        self.column_stride = stride[0]
        self.split_heads = nn.ModuleList(
            [
                SplitHead(in_channels, channels, 0, self.row_stride),
                SplitHead(in_channels, channels, 1, self.column_stride),
            ]
        )
        self.merge_head = MergeHead(in_channels, 2 * channels, channels, list(merge_dilations))
        self.merge_weight = merge_weight
        self.header_weight = header_weight
        self.merge = merge
        self.to(memory_format=torch.channels_last)

    @override
    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = 'tensor') -> Any:
        if mode == 'tensor':
            _, logits, _ = self._run_split_stage(inputs)
            return tuple(logits)
        return {'loss': self.loss, 'predict': self.predict}[mode](inputs, data_samples)

    def _run_split_stage(self, inputs: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """Return channels-last features, and the logits and profiles of rows and of columns."""
        features = self.backbone(inputs)[0].permute(0, 2, 3, 1)
        logits, profiles = zip(*(head(features) for head in self.split_heads), strict=True)
        return features, list(logits), list(profiles)

    def _run_merge_stage(
        self,
        features: Tensor,
        row_profile: Tensor,
        column_profile: Tensor,
        rows: Tensor,
        columns: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Run the merge head on one image. ``rows`` and ``columns`` are bands in input pixels."""
        bands = [rows / self.row_stride, columns / self.column_stride]
        return self.merge_head(features, [row_profile, column_profile], bands)

    @property
    @override
    def settings(self) -> dict[str, Any]:
        return super().settings | {'merge': self.merge}

    @override
    def get_export_specs(self) -> dict[str, ExportSpec]:
        def split_single_image(inputs: Tensor) -> tuple[Tensor, ...]:
            features, logits, profiles = self._run_split_stage(inputs)
            return tuple(output[0] for output in (*logits, features, *profiles))

        head: Any = self.split_heads[0]
        feature_input = (torch.ones(8, 8, head.features.in_features), (0, 1))
        profile_input = (torch.ones(8, 2 * head.features.out_features), (0,))
        band_input = (torch.arange(6.0).view(3, 2), (0,))
        merge_inputs = [feature_input, profile_input, profile_input, band_input, band_input]
        return {
            'split': ExportSpec(split_single_image, make_example_inputs(self)[:1]),
            'merge': ExportSpec(self._run_merge_stage, merge_inputs),
        }

    def _compute_image_losses(
        self,
        table: Table,
        features: Tensor,
        logits: list[Tensor],
        profiles: list[Tensor],
        dtype: torch.dtype,
    ) -> dict[str, Tensor]:
        has_text = any(cell.bbox for cell in table.cells)
        if has_text:
            bands = [shrink_bands(band, 0, _BAND_INSET) for band in compute_label_bands(table)]
            grid = table.to_grid()
            noisy_bands = [
                band + np.random.normal(0, _BAND_NOISE_STD, band.shape) for band in bands
            ]
        else:
            # The merge head still runs, with zero loss, so that its parameters have gradients.
            bands = [np.zeros((0, 2))] * 2
            grid = np.zeros((1, 1))
            noisy_bands = [np.ones((1, 2))] * 2
        row_loss = compute_split_loss(logits[0], bands[0])
        column_loss = compute_split_loss(logits[1], bands[1])

        rows, columns = (features.new_tensor(band, dtype=dtype) for band in noisy_bands)
        right_logits, down_logits, header_logits = self._run_merge_stage(
            features, profiles[0], profiles[1], rows, columns
        )
        is_merged = np.concatenate([(np.diff(grid, axis=axis) == 0).ravel() for axis in (1, 0)])
        merge_loss = F.binary_cross_entropy_with_logits(
            torch.cat([right_logits.flatten(), down_logits.flatten()]),
            header_logits.new_tensor(is_merged),
            reduction='sum',
        )
        is_header = header_logits.new_tensor(np.arange(len(grid)) < table.header_row_count)
        header_loss = F.binary_cross_entropy_with_logits(header_logits, is_header) * has_text
        return {
            'loss_rows': row_loss,
            'loss_columns': column_loss,
            'loss_merge': self.merge_weight * merge_loss / grid.size,
            'loss_header': self.header_weight * header_loss,
        }

    def loss(self, inputs: Tensor, samples: list[TableDataSample]) -> dict[str, Tensor]:
        """Compute the losses, averaged over the batch.

        Args:
            inputs: Standardized images, shape ``(batch, channels, height, width)``.
            samples: One for each image, with ``gt_table`` in input pixels.

        Returns:
            ``loss_rows``, ``loss_columns``, ``loss_merge`` and ``loss_header``.
        """
        features, logits, profiles = self._run_split_stage(inputs)
        image_losses = [
            self._compute_image_losses(
                sample.gt_table,
                features[index],
                [axis_logits[index] for axis_logits in logits],
                [axis_profiles[index] for axis_profiles in profiles],
                inputs.dtype,  # Under autocast, the features' dtype is too coarse for coordinates.
            )
            for index, sample in enumerate(samples)
        ]
        return {
            name: torch.stack([losses[name] for losses in image_losses]).mean()
            for name in image_losses[0]
        }
