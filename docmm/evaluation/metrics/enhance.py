"""The metric of page enhancement."""

from collections.abc import Sequence
from typing import Any, override

from mmengine.evaluator import BaseMetric

from docmm.datasets.store import Store
from docmm.errors import LabelError
from docmm.evaluation.functional.aggregation import average_scores
from docmm.evaluation.functional.enhance import compute_character_error_rate, score_image
from docmm.io.pages import read_image
from docmm.ocr.tesseract import recognize_page
from docmm.registry import METRICS
from docmm.structures.labels import PairLabel


@METRICS.register_module()
class EnhanceMetric(BaseMetric):
    """The scores of :func:`~docmm.evaluation.functional.enhance.score_image`, averaged by mode.

    Args:
        ocr: Add Tesseract's character error rate before and after enhancement. The ground truth is
            the label's text or, if it has none, Tesseract's output for the target image.
        **kwargs: Arguments of ``BaseMetric``.
    """

    default_prefix = 'enhance'

    def __init__(self, ocr: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ocr = ocr

    @override
    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            label = PairLabel(**sample['gt_label'])
            if label.target is None:
                raise LabelError(
                    f'{sample["img_path"]}: evaluation requires a target image, '
                    'but the label is that of a clean page and has none'
                )
            prediction = sample['pred_img']
            target = read_image(label.target)
            scores = score_image(prediction, target)
            if self.ocr:
                store_path, record_index = sample['record']
                gt_text = label.text or recognize_page(target)
                original = read_image(Store(store_path)[record_index].image)
                for name, image in (('cer_before', original), ('cer_after', prediction)):
                    scores[name] = compute_character_error_rate(recognize_page(image), gt_text)
            self.results.append({f'{label.mode}_{name}': value for name, value in scores.items()})

    @override
    def compute_metrics(self, results: list) -> dict[str, float]:
        return average_scores(results)
