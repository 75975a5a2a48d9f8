"""The spotter's recognition branch as an mmocr recognizer of word crops."""

import unicodedata
from typing import Any, override

import numpy as np
import torch
from mmengine.structures import LabelData
from mmocr.models.textrecog.recognizers import BaseRecognizer
from torch import Tensor
from torch.nn import functional as F

from docmm.models.exportable import ExportableModel, ExportSpec
from docmm.processing.spotting.box_recognition import BoxRecognizer
from docmm.processing.spotting.predictor import PAD_SIZE_DIVISOR
from docmm.registry import MODELS


def _make_full_image_rois(samples: list) -> tuple[np.ndarray, np.ndarray]:
    """Make the boxes and masks that cover each image, excluding the pipeline's padding."""
    shapes = (sample.get('resize_shape') or sample.img_shape for sample in samples)
    boxes = np.array([(0.0, 0, width, height) for height, width, *_ in shapes])
    return boxes, np.ones((len(boxes), 2, 2), np.float32)


@MODELS.register_module()
class MaskedRecognizer(BaseRecognizer, ExportableModel):
    """Treats each image as one RoI with a full mask.

    Its weights load into a ``Spotter``, and those of a ``Spotter`` load into it.

    Args:
        backbone: The config of the backbone.
        neck: The config of a neck whose first output is the fused feature map.
        text_head: The config of a ``MaskedTextHead``.
        **kwargs: Passed to mmocr's ``BaseRecognizer``.
    """

    def __init__(self, backbone: dict, neck: dict, text_head: dict, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbone = MODELS.build(backbone)
        self.neck = MODELS.build(neck)
        self.text_head = MODELS.build(text_head)
        self.to(memory_format=torch.channels_last)

    @property
    @override
    def settings(self) -> dict[str, Any]:
        return self.text_head.settings

    @override
    def get_export_specs(self) -> dict[str, ExportSpec]:
        return self.text_head.get_export_specs()

    @override
    def extract_feat(self, inputs: Tensor) -> Tensor:
        height, width = inputs.shape[2:]
        padded = F.pad(inputs, (0, -width % PAD_SIZE_DIVISOR, 0, -height % PAD_SIZE_DIVISOR))
        return self.neck(self.backbone(padded))[0]

    @override
    def _forward(self, inputs: Tensor, data_samples: Any = None, **kwargs: Any) -> tuple[Tensor]:
        return (self.extract_feat(inputs),)

    @override
    def loss(self, inputs: Tensor, data_samples: list, **kwargs: Any) -> dict[str, Tensor]:
        texts = [unicodedata.normalize('NFC', sample.gt_text.item) for sample in data_samples]
        fused = self.extract_feat(inputs)
        boxes, masks = _make_full_image_rois(data_samples)
        image_indices = np.arange(len(texts))
        is_caseless = np.zeros(len(texts), bool)
        return self.text_head.loss(fused, image_indices, boxes, masks, texts, is_caseless)

    @override
    def predict(self, inputs: Tensor, data_samples: list, **kwargs: Any) -> list:
        recognizer = BoxRecognizer(self)
        results = []
        for image, sample in zip(inputs, data_samples, strict=True):
            height, width = sample.img_shape[:2]  # The batch's padding would change the result.
            fused = self.extract_feat(image[None, :, :height, :width]).permute(0, 2, 3, 1)
            results.append(recognizer.add_boxes(fused.float(), *_make_full_image_rois([sample])))
        recognizer.decode_pending()
        for sample, hypotheses in zip(data_samples, results, strict=True):
            hypothesis = hypotheses[0]
            scores = np.exp(hypothesis.log_probabilities[: len(hypothesis.tokens)]).tolist()
            sample.pred_text = LabelData(item=recognizer.decode_text(hypothesis), score=scores)
        return data_samples
