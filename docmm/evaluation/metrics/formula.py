"""The metric of formula recognition."""

from collections.abc import Sequence
from typing import Any, override

from mmengine.evaluator import BaseMetric

from docmm.evaluation.functional.formula import score_tokens
from docmm.registry import METRICS


@METRICS.register_module()
class FormulaMetric(BaseMetric):
    """The scores of :func:`docmm.evaluation.functional.formula.score_tokens`."""

    default_prefix = 'formula'

    @override
    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            pred_tokens = sample['pred_text']['item'].split()
            gt_tokens = sample['gt_text']['item'].split()
            self.results.append((pred_tokens, gt_tokens))

    @override
    def compute_metrics(self, results: list) -> dict[str, float]:
        return score_tokens(results)
