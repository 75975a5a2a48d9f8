"""The metric of text spotting."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

from mmengine.evaluator import BaseMetric

from docmm.errors import OptionError
from docmm.evaluation.functional.spotting import RULES, count_words, read_lexicon, summarize_words
from docmm.imaging import affine
from docmm.registry import METRICS
from docmm.structures import Word


@METRICS.register_module()
class SpottingMetric(BaseMetric):
    """Micro-averaged precision, recall and H-mean of detection and of end-to-end recognition.

    Args:
        rule: ``end-to-end``, or ``word-spotting``, which ignores non-dictionary words.
        lexicon: A file of words, or a directory with ``STEM.txt`` or ``voc_STEM.txt`` for each
            image.
        **kwargs: Arguments of ``BaseMetric``.

    Raises:
        OptionError: ``rule`` is unknown.
    """

    default_prefix = 'spotting'

    def __init__(self, rule: str = 'end-to-end', lexicon: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if rule not in RULES:
            raise OptionError(f'rule must be one of {list(RULES)}, got {rule!r}')
        self.rule = rule
        self.lexicon_path = Path(lexicon) if lexicon else None

    @override
    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            instances = sample['gt_instances']
            inverse_matrix = affine.invert_matrix(sample['matrix'])
            gt_words = [
                affine.map_word(Word(tuple(polygon), text), inverse_matrix)
                for polygon, text in zip(instances['polygons'], instances['texts'], strict=True)
            ]
            lexicon = []
            if self.lexicon_path:
                lexicon = read_lexicon(self.lexicon_path, sample['img_path'])
            self.results.append(count_words(sample['pred_words'], gt_words, self.rule, lexicon))

    @override
    def compute_metrics(self, results: list) -> dict[str, float]:
        return summarize_words(results)
