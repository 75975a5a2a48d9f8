"""Transforms for table detection."""

from collections.abc import Sequence
from typing import override

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from docmm.errors import LabelError
from docmm.imaging import affine
from docmm.processing.table_detection.classes import (
    DEFAULT_CLASS_NAMES,
    ROTATED_CLASS,
    UPRIGHT_CLASS,
)
from docmm.registry import TRANSFORMS

from .loading import Results, pack_inputs


@TRANSFORMS.register_module()
class PackPageInputs(BaseTransform):
    """Packs a page for any mmdet detector.

    Labels and predictions are in pixels of the network input. The sample's ``matrix`` maps the
    original page to it, and can include a rotation, which mmdet's ``scale_factor`` cannot.

    Args:
        class_names: The detector's classes, by label index. An upright table has the class
            ``table``, and a rotated one ``table rotated``.
    """

    def __init__(self, class_names: Sequence[str] = DEFAULT_CLASS_NAMES) -> None:
        self.class_names = list(class_names)

    def _get_class_index(self, is_rotated: bool, image_name: str | None) -> int:
        class_name = ROTATED_CLASS if is_rotated else UPRIGHT_CLASS
        if class_name not in self.class_names:
            raise LabelError(
                f'{image_name}: the class {class_name!r} is not in class_names={self.class_names}'
            )
        return self.class_names.index(class_name)

    @override
    def transform(self, results: Results) -> Results:
        packed = pack_inputs(results, DetDataSample)
        sample = packed['data_samples']
        sample.set_metainfo({'scale_factor': (1.0, 1.0)})
        if 'label' in results:
            tables = results['label']['tables']
            page_boxes = np.array([table['bbox'] for table in tables])
            labels = [
                self._get_class_index(table['rotated'], results.get('img_path')) for table in tables
            ]
            sample.gt_instances = InstanceData(
                bboxes=torch.from_numpy(affine.map_boxes(page_boxes, results['matrix'])).float(),
                labels=torch.tensor(labels, dtype=torch.long),
            )
        return packed
