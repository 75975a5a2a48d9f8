"""The base class and the test-time augmentation of table structure models."""

from typing import Any, ClassVar, override

from mmengine.model import BaseTTAModel
from torch import Tensor

from docmm.errors import OptionError
from docmm.models.exportable import ExportableModel
from docmm.models.image_input import get_input_settings
from docmm.processing.table.predictor import predict_table
from docmm.processing.table.registry import TableInput, get_postprocessor
from docmm.registry import MODELS
from docmm.structures.data_sample import TableDataSample


class TableRecognizer(ExportableModel):
    """Implements ``predict`` with the model's graphs and its postprocessor.

    Args:
        postprocessor: A name in :mod:`docmm.processing.table.registry`. Set it in the config, so
            that it is in the weights header: without it, a weights file runs only on torch.
        **kwargs: The arguments of the next base class.

    Attributes:
        requires_words: Whether the postprocessor needs the table's words. If so, the config must
            set ``with_words=True`` in ``PackTableInputs``.
    """

    requires_words: ClassVar[bool] = False

    def __init__(self, postprocessor: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        get_postprocessor(postprocessor)  # Fail before training if the name is unknown.
        self.postprocessor = postprocessor

    @property
    @override
    def settings(self) -> dict[str, Any]:
        return get_input_settings(self) | {
            'postprocessor': self.postprocessor,
            'requires_words': self.requires_words,
        }

    def predict(self, inputs: Tensor, samples: list[TableDataSample]) -> list[TableDataSample]:
        """Predict each image without the batch's padding, so results do not depend on the batch.

        Args:
            inputs: Standardized images, shape ``(batch, channels, height, width)``.
            samples: One for each image.

        Returns:
            ``samples``, with ``pred_table`` in pixels of the original image, and ``warnings``.

        Raises:
            OptionError: The model requires words and the pipeline does not pack them.
        """
        for padded_image, sample in zip(inputs, samples, strict=True):
            if self.requires_words and 'words' not in sample:
                raise OptionError(
                    f'{type(self).__name__} requires words: set with_words=True in PackTableInputs'
                )
            height, width = sample.img_shape
            image = padded_image[:, :height, :width].cpu().numpy()
            network_input = TableInput(image, sample.get('words', ()))
            sample.warnings = []
            sample.pred_table = predict_table(
                self, network_input, sample.matrix, sample.ori_shape, sample.warnings
            )
        return samples


@MODELS.register_module()
class TableTTAModel(BaseTTAModel):
    """Selects the prediction whose cells have the highest total Jaccard index with the others."""

    @override
    def merge_preds(self, data_samples_list: list[list[TableDataSample]]) -> list[TableDataSample]:
        selected_samples = []
        for views in data_samples_list:
            layouts = [
                {(cell.row, cell.column, cell.rowspan, cell.colspan) for cell in table.cells}
                for table in (view.pred_table for view in views)
            ]
            similarities = [
                sum(len(layout & other) / max(len(layout | other), 1) for other in layouts)
                for layout in layouts
            ]
            selected_samples.append(views[similarities.index(max(similarities))])
        return selected_samples
