"""LGPMA's local head, which runs on each RoI, and its global head, which runs on the image."""

from typing import Any, override

import numpy as np
import torch
from mmdet.models import FCNMaskHead
from mmdet.structures.bbox import bbox2roi
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import nms

from docmm.models.heads.roi_head import AmpSafeRoIHead
from docmm.models.heads.rpn_head import clip_boxes, select_top_indices, to_rois
from docmm.models.precision import to_numpy
from docmm.processing.table.lgpma.targets import (
    CellTargets,
    build_global_targets,
    build_local_targets,
)
from docmm.registry import MODELS

_CPU_CHUNK_SIZE = 1 << 11  # feature vectors; their upsampled activations fit in the cache


def _select_by_label(values: Tensor, labels: Tensor) -> Tensor:
    """Index ``values``, of shape ``(n, classes, ...)``, by each RoI's label."""
    return values[torch.arange(labels.shape[0], device=labels.device), labels]


@MODELS.register_module()
class LocalPyramidHead(FCNMaskHead):
    """mmdet's mask head, with a text mask for each class followed by the two pyramids.

    Args:
        num_classes: The number of cell classes.
        pyramid_weight: The weight of the pyramid loss.
        **kwargs: The arguments of ``FCNMaskHead``.
    """

    def __init__(self, num_classes: int = 2, pyramid_weight: float = 5.0, **kwargs: Any) -> None:
        super().__init__(
            num_classes=num_classes + 2,
            upsample_cfg={'type': 'deconv', 'scale_factor': 2},
            **kwargs,
        )
        self.pyramid_weight = pyramid_weight

    @override
    def forward(self, x: Tensor) -> Tensor:
        # The windows of the deconvolution do not overlap, so it is computed as a matrix product.
        for convolution in self.convs:
            x = convolution(x)
        roi_count, _, height, width = x.shape
        scale = self.scale_factor
        output_conv = self.conv_logits
        upsample_weight = self.upsample.weight.permute(2, 3, 1, 0).flatten(0, 2)
        upsample_bias = self.upsample.bias.repeat(scale**2)
        output_weight = output_conv.weight.permute(0, 2, 3, 1).flatten(1)
        vectors = x.permute(0, 2, 3, 1).flatten(0, 2)
        is_chunked = not (x.is_cuda or torch.jit.is_tracing())
        outputs = []
        for chunk in vectors.split(_CPU_CHUNK_SIZE) if is_chunked else [vectors]:
            upsampled = F.linear(chunk, upsample_weight, upsample_bias).relu_()
            upsampled = upsampled.view(-1, output_conv.in_channels)
            outputs.append(F.linear(upsampled, output_weight, output_conv.bias))
        maps = torch.cat(outputs)
        maps = maps.view(roi_count, height, width, scale, scale, output_conv.out_channels)
        return maps.permute(0, 5, 1, 3, 2, 4).flatten(4).flatten(2, 3)

    def predict_maps(self, roi_features: Tensor, labels: Tensor) -> Tensor:
        """Predict the maps of each RoI.

        Args:
            roi_features: Shape ``(n, channels, height, width)``.
            labels: The class of each RoI, shape ``(n,)``.

        Returns:
            The text logits of that class and both pyramids, shape ``(n, 3, 2 height, 2 width)``.
        """
        outputs = self(roi_features).float()
        text_logits = _select_by_label(outputs, labels)
        return torch.cat([text_logits[:, None], outputs[:, -2:]], 1)

    def loss(self, maps: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Compute the losses, averaged over pixels.

        Args:
            maps: From :meth:`predict_maps`.
            targets: From ``build_local_targets``, with the same shape.

        Returns:
            ``loss_text_mask`` and ``loss_local_pyramid``.
        """
        pixel_count = max(targets[:, 0].numel(), 1)
        text_loss = F.binary_cross_entropy_with_logits(maps[:, 0], targets[:, 0], reduction='sum')
        pyramid_loss = F.l1_loss(maps[:, 1:], targets[:, 1:], reduction='sum') / 2
        return {
            'loss_text_mask': self.loss_mask.loss_weight * text_loss / pixel_count,
            'loss_local_pyramid': self.pyramid_weight * pyramid_loss / pixel_count,
        }


@MODELS.register_module()
class LGPMARoIHead(AmpSafeRoIHead):
    """mmdet's RoI head, with mask targets computed from boxes instead of bitmaps."""

    def predict_local_maps(
        self, features: tuple[Tensor, ...], rois: Tensor, labels: Tensor
    ) -> Tensor:
        """Run the mask branch.

        Args:
            features: The feature pyramid.
            rois: ``(batch index, x1, y1, x2, y2)`` in input pixels, shape ``(n, 5)``.
            labels: The class of each RoI, shape ``(n,)``.

        Returns:
            The result of :meth:`LocalPyramidHead.predict_maps`.
        """
        return self.mask_head.predict_maps(self.mask_roi_extractor(features, rois), labels)

    @override
    def mask_loss(
        self,
        x: tuple[Tensor, ...],
        sampling_results: list,
        bbox_feats: Tensor,
        batch_gt_instances: list[InstanceData],
    ) -> dict[str, Any]:
        roi_boxes = []
        assigned_instances = []
        for result, instances in zip(sampling_results, batch_gt_instances, strict=True):
            indices = torch.randperm(len(result.pos_inds))[: self.train_cfg.get('max_masks')]
            roi_boxes.append(result.pos_priors[indices])
            assigned_instances.append(instances[result.pos_assigned_gt_inds[indices]])
        cells = InstanceData.cat(assigned_instances)
        maps = self.predict_local_maps(x, bbox2roi(roi_boxes), cells.labels)
        targets = build_local_targets(
            to_numpy(torch.cat(roi_boxes)),
            to_numpy(cells.bboxes),
            to_numpy(cells.text_bboxes),
            maps.shape[2:],
        )
        return {'loss_mask': self.mask_head.loss(maps, maps.new_tensor(targets))}

    def detect_cells(
        self, features: tuple[Tensor, ...], proposals: Tensor, box_limits: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Run the box branch and NMS on one image.

        A score is the total probability of both cell classes, so that an uncertain header label
        does not suppress the cell.

        Args:
            features: The feature pyramid.
            proposals: ``(x1, y1, x2, y2)`` in input pixels, shape ``(n, 4)``.
            box_limits: The unpadded input's ``(width, height, width, height)``.

        Returns:
            Boxes, scores and labels by descending score. One score may be below the threshold.
        """
        outputs = self._bbox_forward(features, to_rois(proposals))
        probabilities = outputs['cls_score'].softmax(1)[:, :-1]
        scores = probabilities.sum(1)
        labels = probabilities.argmax(1)
        deltas = outputs['bbox_pred']
        if not self.bbox_head.reg_class_agnostic:
            deltas = _select_by_label(deltas.reshape(-1, self.bbox_head.num_classes, 4), labels)
        boxes = clip_boxes(self.bbox_head.bbox_coder.decode(proposals, deltas), box_limits)
        cfg = self.test_cfg
        keep = select_top_indices(scores, cfg.score_thr, 1 << 30)
        keep = keep[nms(boxes[keep], scores[keep], cfg.iou_threshold)[: cfg.max_per_img]]
        return boxes[keep], scores[keep], labels[keep]


@MODELS.register_module()
class GlobalPyramidHead(BaseModule):
    """Predicts the mask of all cells and both pyramids from the finest feature map.

    Args:
        in_channels: The channels of that feature map.
        channels: The channels of the hidden layers.
        upsample: Output pixels per feature map position, as ``(x, y)``.
        dice_weight: The weight of the mask's Dice loss.
        bce_weight: The weight of the mask's cross-entropy, which the paper does not use.
        pyramid_weight: The weight of the pyramid loss.
        init_cfg: mmengine's initialization config.
    """

    def __init__(
        self,
        in_channels: int = 256,
        channels: int = 256,
        upsample: tuple[int, int] = (1, 1),
        dice_weight: float = 1.0,
        bce_weight: float = 0.0,
        pyramid_weight: float = 1.0,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.upsample = upsample
        self.dice_weight = dice_weight
        self.bce_weight = bce_weight
        self.pyramid_weight = pyramid_weight
        self.conv1 = nn.Conv2d(in_channels, channels, 3, padding=1)
        self.wide_conv1 = nn.Conv2d(channels, channels, (1, 7), padding=(0, 3))
        self.wide_input = nn.Conv2d(in_channels, channels, (1, 7), padding=(0, 3))
        self.conv2 = nn.Conv2d(channels, channels, 3, padding=1)
        self.output = nn.Conv2d(channels, 3 * upsample[0] * upsample[1], 1)

    def forward(self, features: Tensor) -> Tensor:
        """Predict the global maps.

        Args:
            features: Shape ``(batch, in_channels, height, width)``.

        Returns:
            The cell logits and the horizontal and vertical pyramids, shape
            ``(batch, 3, upsampled height, upsampled width)``.
        """
        hidden = F.relu(self.conv1(features))
        hidden = hidden + self.wide_conv1(hidden) + self.wide_input(features)
        outputs = self.output(F.relu(self.conv2(hidden))).float()
        scale_x, scale_y = self.upsample
        batch_size, _, height, width = outputs.shape
        outputs = outputs.reshape(batch_size, 3, scale_y, scale_x, height, width)
        outputs = outputs.permute(0, 1, 4, 2, 5, 3)
        return outputs.reshape(batch_size, 3, height * scale_y, width * scale_x)

    def loss(
        self, maps: Tensor, cell_targets: list[CellTargets], stride: tuple[float, float]
    ) -> dict[str, Tensor]:
        """Compute the losses.

        Args:
            maps: From :meth:`forward`.
            cell_targets: One for each image, in input pixels.
            stride: Input pixels per map pixel, as ``(x, y)``.

        Returns:
            ``loss_cell_mask`` and ``loss_global_pyramid``.
        """
        target_maps = [
            build_global_targets(cells, maps.shape[2:], stride) for cells in cell_targets
        ]
        targets = maps.new_tensor(np.stack(target_maps))
        gt_mask = targets[:, 0]
        pyramid_mask = targets[:, 3:]
        # The reference implementation drops random pixels of the majority class until the class
        # ratio is 0.6. Weighting the pixels has the same effect without the sampling noise.
        positive_ratio = gt_mask.mean((1, 2), keepdim=True).clamp(0.01, 0.99)
        negative_ratio = 1 - positive_ratio
        inverse_odds = torch.where(
            gt_mask > 0, negative_ratio / positive_ratio, positive_ratio / negative_ratio
        )
        weights = (inverse_odds / 0.6).clamp(max=1)
        probabilities = maps[:, 0].sigmoid()
        intersection = (weights * (probabilities * gt_mask)).sum((1, 2))
        cardinality = (weights * (probabilities**2 + gt_mask)).sum((1, 2))
        dice_loss = 1 - ((2 * intersection + 1) / (cardinality + 1)).mean()
        bce_loss = F.binary_cross_entropy_with_logits(maps[:, 0], gt_mask)
        errors = (maps[:, 1:] - targets[:, 1:3]).abs() * pyramid_mask
        error_count = (2 * pyramid_mask.sum()).clamp(min=1)
        return {
            'loss_cell_mask': self.dice_weight * dice_loss + self.bce_weight * bce_loss,
            'loss_global_pyramid': self.pyramid_weight * errors.sum() / error_count,
        }
