"""The text spotter: Mask R-CNN and a recognizer that share a backbone."""

from collections.abc import Sequence
from typing import Any, override

import numpy as np
import torch
from mmdet.models import MaskRCNN
from mmdet.structures import DetDataSample
from mmengine.model import stack_batch
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import nms

from docmm.imaging import affine
from docmm.models.exportable import ExportableModel, ExportSpec
from docmm.models.heads.rpn_head import generate_proposals, select_top_indices, to_rois
from docmm.models.precision import to_numpy
from docmm.processing.spotting.geometry import draw_masks
from docmm.processing.spotting.predictor import PAD_SIZE_DIVISOR, spot_pages
from docmm.registry import MODELS

_GT_MASK_SIZE = 24  # The resolution of the ground-truth masks that the recognizer trains with.


@MODELS.register_module()
class Spotter(ExportableModel, MaskRCNN):
    """An end-to-end text spotter, which takes and returns mmocr's ``TextSpottingDataSample``.

    A prediction has ``pred_instances`` with polygons, texts and scores, in pixels of the original
    image. The neck returns the recognizer's fused feature map and the detector's feature map.

    Args:
        text_head: The config of a ``MaskedTextHead``.
        mean: The pixel mean of each channel: one value for grayscale, or three for RGB.
        std: The pixel standard deviation of each channel.
        box_jitter: The standard deviation, in pixels, of the noise added to each side of a
            ground-truth box before recognition in training. It simulates the detector's error.
        train_cfg: The training settings of ``MaskRCNN``.
        **kwargs: Passed to ``MaskRCNN``.
    """

    def __init__(
        self,
        text_head: dict,
        mean: Sequence[float],
        std: Sequence[float],
        box_jitter: float = 0.0,
        train_cfg: dict | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(train_cfg=train_cfg, **kwargs)
        self.text_head = MODELS.build(text_head)
        self.mean = mean
        self.std = std
        self.box_jitter = box_jitter
        self.to(memory_format=torch.channels_last)

    @property
    @override
    def settings(self) -> dict[str, Any]:
        cfg = self.test_cfg
        return self.text_head.settings | {
            'channels': len(self.mean),
            'text_height': cfg.get('text_height'),
            'short_side': cfg.get('short_side'),
            'box_score_threshold': cfg.rcnn.score_thr,
            'text_score_threshold': cfg.text_score_thr,
        }

    def _normalize_pixels(self, pixels: Tensor) -> Tensor:
        images = pixels.float()
        centered = images - images.new_tensor(self.mean)[:, None, None]
        return centered / images.new_tensor(self.std)[:, None, None]

    def _detect_words(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Return the fused map, the boxes, scores and masks, and whether proposals were dropped."""
        rpn_cfg = self.test_cfg.rpn
        rcnn_cfg = self.test_cfg.rcnn
        fused, detection_map = self.extract_feat(self._normalize_pixels(pixels))
        features = (detection_map,)
        proposals = generate_proposals(self.rpn_head, features)
        outputs = self.roi_head._bbox_forward(features, to_rois(proposals))
        scores = outputs['cls_score'].softmax(1)[:, 0]
        boxes = self.roi_head.bbox_head.bbox_coder.decode(proposals, outputs['bbox_pred'])
        # Proposals are sorted by score, so a word in the last tenth suggests more past the limit.
        tail_scores = scores[rpn_cfg.max_per_img * 9 // 10 :]
        is_truncated = (tail_scores >= rcnn_cfg.score_thr).float().sum() > 0
        keep = select_top_indices(scores, rcnn_cfg.score_thr, rpn_cfg.max_per_img)
        keep = keep[nms(boxes[keep], scores[keep], rcnn_cfg.iou_threshold)]
        masks = self.roi_head.predict_mask_logits(features, to_rois(boxes[keep])).sigmoid()
        return fused.permute(0, 2, 3, 1), boxes[keep], scores[keep], masks, is_truncated

    @override
    def get_export_specs(self) -> dict[str, ExportSpec]:
        image_input = (torch.zeros(1, len(self.mean), 48, 80, dtype=torch.uint8), (2, 3))
        specs = {'detect': ExportSpec(self._detect_words, [image_input])}
        return specs | self.text_head.get_export_specs()

    def _compute_detection_loss(self, detection_map: Tensor, samples: list) -> dict[str, Tensor]:
        """Skip partially labeled images. If all of them are, run the first with zero weight."""
        fully_labeled = [index for index, sample in enumerate(samples) if not sample.get('partial')]
        image_indices = fully_labeled or [0]
        targets = []
        for index in image_indices:
            instances = samples[index].gt_instances
            target = DetDataSample(metainfo=samples[index].metainfo)
            target.gt_instances = instances[~instances.ignored]
            target.ignored_instances = instances[instances.ignored]
            targets.append(target)
        if len(fully_labeled) < len(samples):
            detection_map = detection_map[image_indices]
        features = (detection_map,)
        losses, proposals = self.rpn_head.loss_and_predict(
            features, targets, self.train_cfg.rpn_proposal
        )
        for index, target in enumerate(targets):
            # mmdet disregards the ignored regions of an image that has no ground truth.
            if target.ignored_instances and not target.gt_instances:
                proposals[index] = proposals[index][:0]
        losses |= self.roi_head.loss(features, proposals, targets)
        return {name: value * bool(fully_labeled) for name, value in losses.items()}

    def _compute_text_loss(self, fused: Tensor, samples: list) -> dict[str, Tensor]:
        """Compute the recognition loss on jittered ground-truth boxes."""
        batch_words = []
        for sample in samples:
            instances = sample.gt_instances
            is_within_limit = [len(text) <= self.text_head.max_length for text in instances.texts]
            keep = ~instances.ignored & instances.ignored.new_tensor(is_within_limit)
            batch_words.append(instances[keep])
        image_indices = np.repeat(np.arange(len(batch_words)), list(map(len, batch_words)))
        texts = [text for words in batch_words for text in words.texts]
        polygons = [polygon for words in batch_words for polygon in words.polygons]
        gt_boxes = to_numpy(torch.cat([words.bboxes for words in batch_words]))
        masks = draw_masks(polygons, gt_boxes, _GT_MASK_SIZE)
        max_jitter = np.tile(gt_boxes[:, 2:] - gt_boxes[:, :2], 2) / 4
        jitter = np.random.normal(0, self.box_jitter, gt_boxes.shape)
        boxes = gt_boxes + np.clip(jitter, -max_jitter, max_jitter)
        is_caseless = np.array([samples[index].get('caseless') for index in image_indices], bool)
        return self.text_head.loss(fused, image_indices, boxes, masks, texts, is_caseless)

    @override
    def loss(self, inputs: Tensor, samples: list) -> dict[str, Tensor]:
        fused, detection_map = self.extract_feat(inputs)
        detection_losses = self._compute_detection_loss(detection_map, samples)
        return detection_losses | self._compute_text_loss(fused, samples)

    @override
    def predict(self, inputs: list[Tensor], samples: list) -> list:
        for pixels, sample in zip(inputs, samples, strict=True):
            image = np.ascontiguousarray(pixels.permute(1, 2, 0).squeeze(2).cpu().numpy())
            sample.warnings = []
            (words,) = spot_pages(self, [image], [sample.warnings])
            words = [affine.map_word(word, affine.invert_matrix(sample.matrix)) for word in words]
            sample.pred_words = words
            sample.pred_instances = InstanceData(
                polygons=[np.array(word.polygon, np.float32) for word in words],
                texts=[word.text for word in words],
                scores=torch.tensor([word.score for word in words]),
            )
        return samples

    @override
    def forward(self, inputs: list[Tensor], data_samples: Any = None, mode: str = 'tensor') -> Any:
        """``inputs`` are uint8 of shape ``(C, H, W)``. Prediction chooses its own scales."""
        if mode == 'predict':
            return self.predict(inputs, data_samples)
        images = stack_batch(list(map(self._normalize_pixels, inputs)), PAD_SIZE_DIVISOR)
        return self.loss(images, data_samples) if mode == 'loss' else self.extract_feat(images)
