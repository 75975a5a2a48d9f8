"""Table structure prediction from a preprocessed image, on any inference backend."""

from collections.abc import Sequence

import numpy as np

from docmm.imaging import affine
from docmm.imaging.normalize import MAX_PIXELS
from docmm.runtime.backend import InferenceBackend
from docmm.structures import Table

from .registry import TableInput, get_postprocessor


def predict_table(
    backend: InferenceBackend,
    network_input: TableInput,
    matrix: np.ndarray,
    original_shape: Sequence[int],
    warnings: list[str],
) -> Table:
    """Run the postprocessor that the model's settings name.

    Args:
        backend: The structure model.
        network_input: The standardized, unpadded image, and the words in its pixels.
        matrix: The 2x3 matrix from the original image to the network input.
        original_shape: ``(height, width, ...)`` of the original image.
        warnings: The list to which warnings are appended.

    Returns:
        The table in pixels of the original image. It has no cells if the image is uniform.
    """
    image = network_input.image
    if (image == image[:, :1, :1]).all():
        return Table(score=0.0)
    if image[0].size >= MAX_PIXELS:
        warnings.append(
            f'the normalized table reaches the limit of {MAX_PIXELS} pixels, '
            'so it was recognized at a reduced text height'
        )
    postprocess = get_postprocessor(backend.settings['postprocessor'])
    table = postprocess(backend, network_input, warnings)
    height, width = original_shape[:2]
    return affine.map_table(table, affine.invert_matrix(matrix), (width, height))
