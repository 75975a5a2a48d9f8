"""The parts of the spotter's Mask R-CNN that compute their targets from polygons."""

from typing import Any, override

import cv2
import numpy as np
import torch
from mmdet.models.task_modules import AssignResult, BaseAssigner
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional as F

from docmm.models.heads.roi_head import AmpSafeRoIHead
from docmm.models.precision import to_numpy
from docmm.models.task_modules.assigners import make_assign_result
from docmm.processing.spotting.geometry import draw_masks
from docmm.registry import MODELS, TASK_UTILS

_SUPERSAMPLING = 4  # Polygons are rasterized at this multiple of the anchor grid's resolution.


@TASK_UTILS.register_module()
class OutlineAssigner(BaseAssigner):
    """Assigns each anchor to the word whose polygon contains its center.

    It requires a single feature level, with one anchor at the center of each cell.

    Args:
        per_word: The maximum number of positive anchors of a word, sampled at random. Its other
            anchors are ignored.
    """

    def __init__(self, per_word: int = 6) -> None:
        self.per_word = per_word

    @override
    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **_: Any,
    ) -> AssignResult:
        priors = pred_instances.priors
        first_center, last_center = to_numpy(priors[[0, -1], :2] + priors[[0, -1], 2:]) / 2
        stride = 2 * first_center[0]
        width, height = np.rint((last_center + first_center) / stride).astype(int).tolist()

        raster = np.zeros((height * _SUPERSAMPLING, width * _SUPERSAMPLING), np.int32)
        ignored_polygons = gt_instances_ignore.polygons if gt_instances_ignore else ()
        regions = [(-1, polygon) for polygon in ignored_polygons]
        regions += enumerate(gt_instances.polygons, 1)
        for gt_index, polygon in regions:
            vertices = np.rint(polygon.reshape(-1, 2) * _SUPERSAMPLING / stride).astype(np.int32)
            cv2.fillPoly(raster, [vertices], gt_index)
        cell_centers = slice(_SUPERSAMPLING // 2, None, _SUPERSAMPLING)
        gt_indices = raster[cell_centers, cell_centers].flatten()

        # A word that contains no anchor center is assigned the nearest anchor.
        unmatched = np.setdiff1d(np.arange(len(gt_instances)), gt_indices - 1)
        unmatched_centers = to_numpy(gt_instances.bboxes)[unmatched].reshape(-1, 2, 2).mean(1)
        columns, rows = (unmatched_centers // stride).T
        nearest_anchors = rows.clip(0, height - 1) * width + columns.clip(0, width - 1)
        gt_indices[nearest_anchors.astype(int)] = unmatched + 1

        positives = np.random.permutation(np.flatnonzero(gt_indices > 0))
        positives = positives[gt_indices[positives].argsort(kind='stable')]
        group_starts = np.searchsorted(gt_indices[positives], gt_indices[positives])
        ranks = np.arange(len(positives)) - group_starts
        gt_indices[positives[ranks >= self.per_word]] = -1
        assigned = torch.tensor(gt_indices, dtype=torch.long, device=priors.device)
        return make_assign_result(assigned, priors.new_zeros(len(priors)), gt_instances)


@MODELS.register_module()
class WordRoIHead(AmpSafeRoIHead):
    """An RoI head whose mask targets are rasterized polygons.

    ``train_cfg.max_masks`` limits the masks per image. Sampling favors rotated and curved words.
    """

    def predict_mask_logits(self, x: tuple[Tensor, ...], rois: Tensor) -> Tensor:
        """Run the mask branch.

        Args:
            x: Feature maps, each of shape ``(N, C, H, W)``.
            rois: ``(image_index, x1, y1, x2, y2)`` in input pixels, shape ``(n, 5)``.

        Returns:
            float32 logits over each RoI, shape ``(n, size, size)``.
        """
        return self.mask_head(self.mask_roi_extractor(x, rois))[:, 0].float()

    @override
    def mask_loss(
        self,
        x: tuple[Tensor, ...],
        sampling_results: list,
        bbox_feats: Tensor,
        batch_gt_instances: list[InstanceData],
    ) -> dict[str, Any]:
        boxes = []
        polygons = []
        for result, gt_instances in zip(sampling_results, batch_gt_instances, strict=True):
            gt_indices = result.pos_assigned_gt_inds.tolist()
            gt_polygons = [gt_instances.polygons[index] for index in gt_indices]
            areas = [cv2.contourArea(polygon.reshape(-1, 2)) for polygon in gt_polygons]
            box_sizes = to_numpy(result.pos_gt_bboxes[:, 2:] - result.pos_gt_bboxes[:, :2])
            fill_ratios = areas / (box_sizes.prod(1) + 1e-6)
            priorities = np.random.random(len(gt_polygons)) * (1.15 - fill_ratios)
            selected = (-priorities).argsort()[: self.train_cfg.get('max_masks')].tolist()
            boxes.append(result.pos_priors[selected])
            polygons += [gt_polygons[index] for index in selected]
        logits = self.predict_mask_logits(x, bbox2roi(boxes))
        targets = draw_masks(polygons, to_numpy(torch.cat(boxes)), logits.shape[1])
        cross_entropy = F.binary_cross_entropy_with_logits(
            logits, logits.new_tensor(targets), reduction='sum'
        )
        weight = self.mask_head.loss_mask.loss_weight
        return {'loss_mask': {'loss_mask': weight * cross_entropy / max(targets.size, 1)}}
