"""The table structure model and the table detector, each with its preprocessing."""

from pathlib import Path
from typing import Any, ClassVar
from warnings import catch_warnings, filterwarnings

import numpy as np

from docmm.errors import ModelError
from docmm.imaging import affine
from docmm.processing.image_preprocessor import ImagePreprocessor, Resizer, make_padded_batch
from docmm.processing.table.predictor import predict_table
from docmm.processing.table.registry import TableInput, get_postprocessor
from docmm.processing.table_detection.classes import DEFAULT_CLASS_NAMES, ROTATED_CLASS
from docmm.runtime.backend import InferenceBackend
from docmm.structures import Table
from docmm.structures.results import Detections
from docmm.weights.format import find_weights, read_header

from .loading import load_backend, load_torch_model


class _DeployedModel:
    """Runs a model's graphs on an inference backend if possible, and otherwise on mmengine.

    Attributes:
        task: The task that the weights must have.
        exportable_key: The config key by which a model of this task declares that it has graphs.
        header: The weights header.
        backend: The backend, or None if the torch ``model`` and its ``pipeline`` are used.
    """

    task: ClassVar[str]
    exportable_key: ClassVar[str]

    def __init__(self, model: str | Path, device: str | None = None) -> None:
        path = find_weights(model)
        self.header = read_header(path)
        self.backend: InferenceBackend | None = None
        preprocessor = ImagePreprocessor.from_pipeline(self.header['pipeline'])
        if preprocessor and (path.is_dir() or self._should_use_graphs(preprocessor)):
            self.preprocessor = preprocessor
            self.backend = load_backend(model, self.task, device)
        else:
            self.model, self.pipeline = load_torch_model(model, self.task, device)

    def _should_use_graphs(self, preprocessor: ImagePreprocessor) -> bool:
        config = self.header['model']
        # Winograd convolution makes torch faster than ONNX Runtime on large, resized inputs.
        is_resized = any(isinstance(operation, Resizer) for operation in preprocessor.operations)
        return self.exportable_key in config and not (is_resized and config.get('use_winograd'))

    def _run_test_step(self, results: dict[str, Any]) -> Any:
        """Run the test pipeline and the torch model on one input, and return its data sample."""
        import torch

        batch = {key: [value] for key, value in self.pipeline(results).items()}
        try:
            with torch.inference_mode(), catch_warnings():
                filterwarnings('ignore', 'torch.meshgrid')  # caused by a call in mmdet
                return self.model.test_step(batch)[0]
        except torch.cuda.OutOfMemoryError:
            raise MemoryError("the GPU is out of memory; try device='cpu'") from None


class StructureModel(_DeployedModel):
    """A table structure model.

    Args:
        model: The name of a pretrained model, or the path of exported weights.
        device: A torch device. Defaults to CUDA if available.

    Attributes:
        requires_words: Whether :meth:`predict` needs ``TableInput.words``.

    Raises:
        ModelError: The weights have another task, or name an unknown postprocessor.
    """

    task = 'table'
    exportable_key = 'postprocessor'

    def __init__(self, model: str | Path, device: str | None = None) -> None:
        super().__init__(model, device)
        if self.backend:
            settings = self.backend.settings
            get_postprocessor(settings.get('postprocessor', ''))  # Fail before the first page.
        else:
            settings = getattr(self.model, 'settings', {})
        self.requires_words: bool = settings.get('requires_words', False)

    def predict(self, table_input: TableInput, warnings: list[str]) -> Table:
        """Recognize the structure of one table.

        Args:
            table_input: The RGB image of an upright table, and its words.
            warnings: The list to which warnings are appended.

        Returns:
            The table without text, in pixels of the image.
        """
        if self.backend:
            image, matrix = self.preprocessor(table_input.image, self.backend.settings)
            words = [affine.map_word(word, matrix) for word in table_input.words]
            return predict_table(
                self.backend, TableInput(image, words), matrix, table_input.image.shape, warnings
            )
        sample = self._run_test_step({'img': table_input.image, 'words': table_input.words})
        warnings += sample.warnings
        return sample.pred_table


class DetectorModel(_DeployedModel):
    """A table detector: ``TableDetector``, or any mmdet detector trained with ``PackPageInputs``.

    Args:
        model: The name of a pretrained model, or the path of exported weights.
        device: A torch device. Defaults to CUDA if available.

    Attributes:
        class_names: The name of each class, by label index.

    Raises:
        ModelError: The weights have another task, or their model and pipeline name different
            classes.
    """

    task = 'table-detection'
    exportable_key = 'class_names'

    def __init__(self, model: str | Path, device: str | None = None) -> None:
        super().__init__(model, device)
        # mmdet's own detectors have no class names, so the pipeline stores them too.
        pipeline_names = list(self.header['pipeline'][-1].get('class_names', DEFAULT_CLASS_NAMES))
        self.class_names = list(self.header['model'].get('class_names', pipeline_names))
        if self.class_names != pipeline_names:
            raise ModelError(
                f'{model}: the model has class_names={self.class_names}, '
                f'but its pipeline has class_names={pipeline_names}'
            )

    def __call__(self, image: np.ndarray) -> Detections:
        """Detect tables.

        Args:
            image: A page, uint8 RGB.

        Returns:
            The detections in pixels of ``image``, in descending order of score.
        """
        if self.backend:
            settings = self.backend.settings
            inputs, matrix = self.preprocessor(image, settings)
            height, width = inputs.shape[1:]
            batch = make_padded_batch(inputs, settings['pad_size_divisor'])
            box_limits = np.array([width, height] * 2, np.float32)
            boxes, scores, labels = self.backend.run('detect', batch, box_limits)
        else:
            sample = self._run_test_step({'img': image})
            matrix = sample.matrix
            height, width = sample.img_shape
            instances = sample.pred_instances.cpu().numpy()
            boxes = instances.bboxes
            scores = instances.scores
            labels = instances.labels
        page_boxes = affine.map_boxes(boxes, affine.invert_matrix(matrix))
        is_rotated = np.array(self.class_names)[labels] == ROTATED_CLASS
        return Detections(page_boxes, scores, is_rotated, max(height, width))
