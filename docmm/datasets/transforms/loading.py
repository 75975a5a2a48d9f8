"""Image loading, and helpers that the transforms of all tasks use."""

from typing import Any, override

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform

from docmm.imaging import affine
from docmm.io.files import add_error_context
from docmm.io.pages import read_image
from docmm.registry import TRANSFORMS

type Results = dict[str, Any]


def create_rng() -> np.random.Generator:
    """Create a generator from NumPy's global random state, which mmengine seeds in each worker.

    Returns:
        A new generator.
    """
    return np.random.default_rng(np.random.randint(1 << 31))


def sample_stretch(jitter: float) -> tuple[float, float]:
    """Sample log-uniform scale factors, using NumPy's global random state.

    Args:
        jitter: The maximum absolute natural logarithm of a factor. If 0, nothing is sampled.

    Returns:
        The factors along x and y.
    """
    if not jitter:
        return 1, 1
    scale_x, scale_y = np.exp(np.random.uniform(-jitter, jitter, 2))
    return scale_x, scale_y


def replace_image(results: Results, image: np.ndarray, matrix: np.ndarray) -> Results:
    """Update ``img``, ``img_shape`` and ``matrix`` after an affine transformation.

    Args:
        results: The pipeline's state, which is modified in place.
        image: The transformed image.
        matrix: The 2x3 affine matrix from ``results['img']`` to ``image``.

    Returns:
        ``results``.
    """
    matrix = affine.compose_matrices(results['matrix'], matrix)
    results.update(img=image, img_shape=image.shape[:2], matrix=matrix)
    return results


def pack_inputs(results: Results, sample_type: type) -> Results:
    """Convert the pipeline's state to a model's inputs.

    Args:
        results: The pipeline's state.
        sample_type: The class of the data sample.

    Returns:
        ``inputs``, a uint8 tensor of shape ``(channels, height, width)``, and ``data_samples``, a
        sample that holds only the metainfo.
    """
    keys = ('img_path', 'record', 'ori_shape', 'img_shape', 'matrix')
    sample = sample_type(metainfo={key: results[key] for key in keys if key in results})
    image = np.ascontiguousarray(np.atleast_3d(results['img']).transpose(2, 0, 1))
    return {'inputs': torch.from_numpy(image), 'data_samples': sample}


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Decodes ``img_bytes`` to ``img``, unless the caller has supplied ``img`` in RGB.

    It also initializes ``matrix``, the 2x3 affine matrix from the original image to ``img``. Later
    geometric transforms update the matrix but not the labels, which are mapped once, on packing.

    Args:
        to_grayscale: Convert ``img`` from RGB to grayscale.
    """

    def __init__(self, to_grayscale: bool = False) -> None:
        self.to_grayscale = to_grayscale

    @override
    def transform(self, results: Results) -> Results:
        with add_error_context(results.get('img_path')):
            image = results['img'] if 'img' in results else read_image(results.pop('img_bytes'))
        if self.to_grayscale:
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        shape = image.shape[:2]
        results.update(
            img=image, ori_shape=shape, img_shape=shape, matrix=affine.make_scale_matrix(1, 1)
        )
        return results
