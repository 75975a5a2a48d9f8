"""The metric of table detection."""

from collections.abc import Sequence
from typing import Any, override

from mmengine.evaluator import BaseMetric

from docmm.evaluation.functional.aggregation import compute_f1
from docmm.evaluation.functional.table_detection import count_matches
from docmm.registry import METRICS


@METRICS.register_module()
class TableDetectionMetric(BaseMetric):
    """Micro-averaged F1 of the detected tables at each IoU threshold, ignoring their classes."""

    default_prefix = 'detection'
    iou_thresholds = (0.5, 0.7, 0.9)

    @override
    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            pred_boxes = sample['pred_instances']['bboxes'].tolist()
            gt_boxes = sample['gt_instances']['bboxes'].tolist()
            match_counts = [
                count_matches(pred_boxes, gt_boxes, threshold) for threshold in self.iou_thresholds
            ]
            self.results.append([len(pred_boxes), len(gt_boxes), *match_counts])

    @override
    def compute_metrics(self, results: list) -> dict[str, float]:
        pred_count, gt_count, *match_counts = map(sum, zip(*results, strict=True))
        return {
            f'f1@{threshold}': compute_f1(match_count, pred_count, gt_count)
            for threshold, match_count in zip(self.iou_thresholds, match_counts, strict=True)
        }
