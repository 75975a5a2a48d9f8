"""mmdet's FCOS with an exportable graph, so that table detection needs no torch."""

from collections.abc import Sequence
from typing import Any, override

import torch
from mmdet.models import FCOS
from torch import Tensor
from torchvision.ops import nms

from docmm.errors import OptionError
from docmm.models.exportable import ExportableModel, ExportSpec
from docmm.models.heads.rpn_head import clip_boxes, select_top_indices
from docmm.models.image_input import get_input_settings, make_example_inputs
from docmm.processing.table_detection.classes import DEFAULT_CLASS_NAMES
from docmm.registry import MODELS


@MODELS.register_module()
class TableDetector(ExportableModel, FCOS):
    """Trains and tests as FCOS does. The NMS of its graph is class-agnostic.

    Args:
        class_names: The name of each class, by label index.
        **kwargs: The arguments of ``FCOS``.

    Raises:
        OptionError: A class of ``bbox_head`` has no name.
    """

    def __init__(self, class_names: Sequence[str] = DEFAULT_CLASS_NAMES, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.class_names = list(class_names)
        if len(self.class_names) < self.bbox_head.num_classes:
            raise OptionError(
                f'class_names must name all bbox_head.num_classes={self.bbox_head.num_classes} '
                f'classes, got {self.class_names}'
            )

    @property
    @override
    def settings(self) -> dict[str, Any]:
        return get_input_settings(self) | {'class_names': self.class_names}

    def _detect_objects(self, inputs: Tensor, box_limits: Tensor) -> tuple[Tensor, ...]:
        """Return boxes, scores and labels by descending score. The last score may be 0."""
        cfg = self.test_cfg
        outputs = self.bbox_head(self.extract_feat(inputs))
        map_shapes = [level.shape[2:] for level in outputs[0]]
        priors = self.bbox_head.prior_generator.grid_priors(map_shapes, device=inputs.device)
        points = torch.cat(priors)
        class_logits, distances, centerness_logits = (
            torch.cat([level[0].flatten(1).T for level in levels]).float() for levels in outputs
        )
        probabilities, labels = class_logits.sigmoid().max(1)
        scores = probabilities * (probabilities > cfg.score_thr) * centerness_logits[:, 0].sigmoid()
        keep = select_top_indices(probabilities, cfg.score_thr, cfg.nms_pre)
        boxes = torch.cat([points - distances[:, :2], points + distances[:, 2:]], 1)
        boxes = clip_boxes(boxes, box_limits)
        keep = keep[nms(boxes[keep], scores[keep], cfg.nms.iou_threshold)[: cfg.max_per_img]]
        return boxes[keep], scores[keep], labels[keep]

    @override
    def get_export_specs(self) -> dict[str, ExportSpec]:
        return {'detect': ExportSpec(self._detect_objects, make_example_inputs(self))}
