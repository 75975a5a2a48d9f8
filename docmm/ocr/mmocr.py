"""The adapter for mmocr's text recognition models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

import numpy as np
from mmengine.registry import DefaultScope
from mmocr.apis import TextRecInferencer

from docmm.errors import ModelError, OptionError
from docmm.models.state_dict import find_weight_mismatches, format_weight_mismatches


class _StrictTextRecInferencer(TextRecInferencer):
    """Raises on mismatched weights, where mmocr only logs them and runs an untrained model."""

    @override
    def _load_weights_to_model(self, model: Any, checkpoint: Any, cfg: Any) -> None:
        if mismatches := find_weight_mismatches(model, checkpoint.get('state_dict', checkpoint)):
            raise ModelError(
                f'the weights do not match the model: {format_weight_mismatches(mismatches)}'
            )
        super()._load_weights_to_model(model, checkpoint, cfg)


class MMOCRRecognizer:
    """A ``TextRecognizer`` that runs an mmocr model.

    Args:
        model: A name in mmocr's model index, or the path of a config file.
        weights: The path of a checkpoint. Required with a config file.
        device: A torch device. None selects one automatically.

    Raises:
        OptionError: ``model`` is a config file, and ``weights`` is None.
        ModelError: mmocr cannot load the model, or the weights do not match it.
    """

    def __init__(self, model: str, weights: str | None = None, device: str | None = None) -> None:
        if weights is None and Path(model).is_file():
            raise OptionError(
                f'{model}: a config file requires weights; expected mmocr:CONFIG,WEIGHTS',
                option='reader',
            )
        # mmocr's inferencer would leave its scope as the default of the whole process.
        with DefaultScope.overwrite_default_scope('mmocr'):
            try:
                self.inferencer = _StrictTextRecInferencer(model, weights, device)
            except ValueError as error:
                raise ModelError(f'mmocr:{model}: {error}') from None

    def __call__(self, lines: Sequence[np.ndarray]) -> list[tuple[str, float]]:
        with DefaultScope.overwrite_default_scope('mmocr'):
            results = self.inferencer([np.dstack([line] * 3) for line in lines], progress_bar=False)
        return [
            (result['text'], float(np.nan_to_num(result['scores'])))
            for result in results['predictions']
        ]
