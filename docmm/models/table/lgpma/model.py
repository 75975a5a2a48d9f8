"""LGPMA on mmdet's two-stage detector."""

from typing import Any, override

import torch
from mmdet.models import TwoStageDetector
from mmengine.structures import InstanceData
from torch import Tensor

from docmm.models.exportable import ExportSpec
from docmm.models.heads.rpn_head import generate_proposals, to_rois
from docmm.models.image_input import make_example_inputs
from docmm.models.layers import winograd
from docmm.models.table.recognizer import TableRecognizer
from docmm.processing.table.lgpma.targets import build_cell_targets
from docmm.registry import MODELS
from docmm.structures.data_sample import TableDataSample


@MODELS.register_module()
class LGPMA(TableRecognizer, TwoStageDetector):
    """Detects aligned cell boxes, refines them with pyramid masks and matches them to a grid.

    Every stage after detection is optional. Set ``roi_head.mask_head`` or ``global_head`` to None
    to remove that head, and see ``test_cfg.recovery`` in the configs for the other stages.

    Args:
        global_head: The config of a ``GlobalPyramidHead``.
        use_winograd: Whether wide convolutions use Winograd's algorithm on a CPU in fp32.
        postprocessor: See :class:`TableRecognizer`.
        **kwargs: The arguments of ``TwoStageDetector``.
    """

    def __init__(
        self,
        global_head: dict | None = None,
        use_winograd: bool = False,
        postprocessor: str = 'lgpma',
        **kwargs: Any,
    ) -> None:
        super().__init__(postprocessor, **kwargs)
        self.global_head = MODELS.build(global_head) if global_head else None
        self.to(memory_format=torch.channels_last)
        if use_winograd:
            winograd.convert_to_winograd(self)

    @override
    def _forward(self, inputs: Tensor, samples: list[TableDataSample] | None = None) -> tuple:
        features = self.extract_feat(inputs)
        outputs = tuple(self.rpn_head(features))
        return (*outputs, self.global_head(features[0])) if self.global_head else outputs

    @override
    def loss(self, inputs: Tensor, samples: list[TableDataSample]) -> dict[str, Tensor]:
        cell_targets = [build_cell_targets(sample.gt_table) for sample in samples]
        for sample, targets in zip(samples, cell_targets, strict=True):
            sample.gt_instances = InstanceData(
                bboxes=torch.from_numpy(targets.aligned_boxes).float(),
                text_bboxes=torch.from_numpy(targets.text_boxes).float(),
                labels=torch.from_numpy(targets.labels),
                is_rare=torch.from_numpy(targets.is_rare),
            ).to(inputs.device)
        features = self.extract_feat(inputs)
        losses, proposals = self.rpn_head.loss_and_predict(
            features, samples, self.train_cfg.rpn_proposal
        )
        losses |= self.roi_head.loss(features, proposals, samples)
        if self.global_head:
            maps = self.global_head(features[0])
            stride = (inputs.shape[3] / maps.shape[3], inputs.shape[2] / maps.shape[2])
            losses |= self.global_head.loss(maps, cell_targets, stride)
        return losses

    @property
    @override
    def settings(self) -> dict[str, Any]:
        cfg = self.test_cfg
        return super().settings | {
            'recovery': dict(cfg.recovery),
            'global': bool(self.global_head),
            'score_threshold': cfg.rcnn.score_thr,
            'max_proposal_count': cfg.rpn.max_per_img,
            'max_cell_count': cfg.rcnn.max_per_img,
        }

    def _detect_cells(self, inputs: Tensor, box_limits: Tensor) -> tuple[Tensor, ...]:
        """Return proposals, cell boxes, scores, labels, and the local and global maps if used."""
        features = self.extract_feat(inputs)
        proposals = generate_proposals(self.rpn_head, features, box_limits)
        boxes, scores, labels = self.roi_head.detect_cells(features, proposals, box_limits)
        head_outputs = []
        if self.test_cfg.recovery.refine and self.roi_head.with_mask:
            head_outputs.append(self.roi_head.predict_local_maps(features, to_rois(boxes), labels))
        if self.global_head:
            head_outputs.append(self.global_head(features[0]))
        # Channel 0 is a logit; the pyramids need no activation.
        maps = [torch.cat([output[:, :1].sigmoid(), output[:, 1:]], 1) for output in head_outputs]
        return proposals, boxes, scores, labels, *maps

    @override
    def get_export_specs(self) -> dict[str, ExportSpec]:
        return {'detect': ExportSpec(self._detect_cells, make_example_inputs(self))}
