"""The metric of table structure recognition."""

from collections.abc import Sequence
from typing import Any, override

from mmengine.evaluator import BaseMetric

from docmm.evaluation.functional.table import score_table, summarize_table_scores
from docmm.registry import METRICS
from docmm.structures.labels import TableLabel


@METRICS.register_module()
class TableMetric(BaseMetric):
    """TEDS-Struct, TEDS, adjacency F1, and the fraction of tables with correct header rows.

    Args:
        official: Count section tags, inline tags and whitespace, as PubTabNet's scorer does.
        **kwargs: Arguments of ``BaseMetric``.
    """

    default_prefix = 'table'

    def __init__(self, official: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.official = official

    @override
    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            label = TableLabel.from_dict(sample['gt_label'])
            self.results.append(score_table(sample['pred_table'], label, self.official))

    @override
    def compute_metrics(self, results: list) -> dict[str, float]:
        return summarize_table_scores(results)
