"""The metric of field extraction."""

from collections.abc import Sequence
from typing import Any, override

import numpy as np
from mmengine.evaluator import BaseMetric

from docmm.evaluation.functional.extraction import (
    compute_anls,
    compute_field_f1,
    compute_tree_accuracy,
    normalize_for_comparison,
)
from docmm.registry import METRICS


@METRICS.register_module()
class ExtractionMetric(BaseMetric):
    """Field F1 (overall and for each key), tree edit accuracy, and the ANLS of the answers.

    Args:
        exact: Compare the case and whitespace of fields too, as Donut's scorer does.
        **kwargs: Arguments of ``BaseMetric``.
    """

    default_prefix = 'extraction'

    def __init__(self, exact: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.exact = exact

    @override
    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results += [(sample['pred_extraction'], sample['gt_label']) for sample in data_samples]

    @override
    def compute_metrics(self, results: list) -> dict[str, float]:
        record_pairs = []
        similarities = []
        for prediction, label in results:
            if label.fields is not None:
                pair = [prediction.record, label.fields]
                record_pairs.append(pair if self.exact else normalize_for_comparison(pair))
            for question in label.questions:
                answer = prediction.answers.get(question.text)
                answer_text = str(answer.value) if answer else ''
                similarities.append(compute_anls(answer_text, question.answers))
        scores = {'anls': float(np.mean(similarities))} if similarities else {}
        if record_pairs:
            scores |= compute_field_f1(record_pairs)
            accuracies = [compute_tree_accuracy(*pair) for pair in record_pairs]
            scores['tree_accuracy'] = float(np.mean(accuracies))
        return scores
