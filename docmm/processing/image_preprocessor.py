"""Image preprocessing of the table models, shared by the dataset transforms and by inference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from docmm.imaging import affine
from docmm.imaging.normalize import TEXT_HEIGHT, normalize_image


@dataclass(frozen=True)
class TextNormalizer:
    """The operation of the ``NormalizeTable`` transform, which documents the attributes."""

    text_height: float = TEXT_HEIGHT
    long_side: tuple[float, float] = (0, np.inf)

    def __call__(
        self, image: np.ndarray, stretch: tuple[float, float] = (1, 1)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Normalize an image.

        Args:
            image: RGB or grayscale, uint8.
            stretch: Additional ``(x, y)`` scale factors, for augmentation.

        Returns:
            The grayscale result, and the 2x3 matrix from ``image`` to it.
        """
        return normalize_image(image, self.text_height, stretch, self.long_side)


@dataclass(frozen=True)
class Resizer:
    """The operation of the ``ResizeTable`` transform, which documents the attributes."""

    bounds: ArrayLike
    factor: float | None = None

    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Resize an image.

        Args:
            image: RGB or grayscale, uint8.

        Returns:
            The result, and the 2x3 matrix from ``image`` to it.
        """
        return affine.resize_to_fit(image, self.bounds, self.factor)


type ImageOperation = TextNormalizer | Resizer

_OPERATIONS: dict[str, type[ImageOperation]] = {
    'NormalizeTable': TextNormalizer,
    'ResizeTable': Resizer,
}


def _get_type_name(step: Mapping[str, Any]) -> str:
    return step['type'].removeprefix('docmm.')


@dataclass(frozen=True)
class ImagePreprocessor:
    """A test pipeline and mmdet's data preprocessor, without torch.

    Attributes:
        to_grayscale: Whether to convert the image to grayscale first.
        operations: The operations of the transforms between loading and packing, in order.
    """

    to_grayscale: bool
    operations: Sequence[ImageOperation]

    @classmethod
    def from_pipeline(cls, pipeline: Sequence[Mapping[str, Any]]) -> Self | None:
        """Build the equivalent of a test pipeline.

        Args:
            pipeline: Transform configs, from a weights header. The last one packs the inputs.

        Returns:
            The preprocessor, or None if a transform has no NumPy operation.
        """
        if len(pipeline) < 2 or _get_type_name(pipeline[0]) != 'LoadImage':
            return None
        operations = []
        for step in pipeline[1:-1]:
            operation_type = _OPERATIONS.get(_get_type_name(step))
            if operation_type is None:
                return None
            # The other keys configure augmentation or the registry.
            keys = step.keys() & {field.name for field in fields(operation_type)}
            operations.append(operation_type(**{key: step[key] for key in keys}))
        return cls(pipeline[0].get('to_grayscale', False), operations)

    def __call__(
        self, image: np.ndarray, settings: Mapping[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert an image to a network input.

        Args:
            image: RGB, uint8, shape ``(height, width, 3)``.
            settings: The model's ``mean``, ``std`` and ``reverse_channels``.

        Returns:
            The standardized, unpadded input, float32 of shape ``(channels, height, width)``, and
            the 2x3 matrix from ``image`` to it.
        """
        if self.to_grayscale:
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        matrix = affine.make_scale_matrix(1, 1)
        for operation in self.operations:
            image, operation_matrix = operation(image)
            matrix = affine.compose_matrices(matrix, operation_matrix)
        channels = np.atleast_3d(image).transpose(2, 0, 1)
        if settings.get('reverse_channels'):
            channels = channels[::-1]
        mean = np.array(settings['mean'], np.float32)[:, None, None]
        std = np.array(settings['std'], np.float32)[:, None, None]
        return (channels - mean) / std, matrix


def make_padded_batch(image: np.ndarray, size_divisor: int) -> np.ndarray:
    """Zero-pad an image at the bottom and right, and add a batch axis.

    Args:
        image: Standardized, shape ``(channels, height, width)``.
        size_divisor: The padded height and width are multiples of this.

    Returns:
        Shape ``(1, channels, padded height, padded width)``.
    """
    bottom, right = (-length % size_divisor for length in image.shape[1:])
    return np.pad(image[None], ((0, 0), (0, 0), (0, bottom), (0, right)))
