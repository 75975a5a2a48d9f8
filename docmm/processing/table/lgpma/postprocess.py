"""Decoding of LGPMA's boxes and pyramid masks to a table."""

import numpy as np

from docmm.processing.image_preprocessor import make_padded_batch
from docmm.processing.table.registry import TableInput, register_postprocessor
from docmm.runtime.backend import InferenceBackend
from docmm.structures import Table

from .recover import recover_table
from .refine import compute_text_centers, refine_boxes, rescore_pyramids
from .targets import HEADER_LABEL


@register_postprocessor('lgpma')
def predict_structure(
    backend: InferenceBackend, network_input: TableInput, warnings: list[str]
) -> Table:
    """Run the ``detect`` graph, refine its cell boxes and recover the grid.

    Args:
        backend: An LGPMA model.
        network_input: The standardized image. Its words are unused.
        warnings: The list to which warnings are appended.

    Returns:
        The table, in pixels of the network input.
    """
    settings = backend.settings
    recovery = settings['recovery']
    _, height, width = network_input.image.shape
    batch = make_padded_batch(network_input.image, settings['pad_size_divisor'])
    outputs = backend.run('detect', batch, np.array([width, height] * 2, np.float32))
    proposals, boxes, scores, labels, *optional_maps = (output.astype(float) for output in outputs)
    keep = (scores >= settings['score_threshold']) & (boxes[:, 2:] > boxes[:, :2]).all(1)
    if len(proposals) == settings['max_proposal_count'] and keep.sum() > len(proposals) / 2:
        warnings.append(f'cells may be missing: raise test_cfg.rpn.max_per_img={len(proposals)}')
    if keep.sum() == settings['max_cell_count']:
        warnings.append(f'cells may be missing: raise test_cfg.rcnn.max_per_img={keep.sum()}')
    boxes = boxes[keep]

    global_maps = None
    stride = (1.0, 1.0)
    if settings['global']:
        global_maps = optional_maps.pop()[0]
        stride = (batch.shape[3] / global_maps.shape[2], batch.shape[2] / global_maps.shape[1])
    if optional_maps and len(boxes):
        local_maps = optional_maps.pop()[keep]
        centers = compute_text_centers(boxes, local_maps[:, 0])
        pyramids = local_maps[:, 1:]
        if recovery['rescore'] and global_maps is not None:
            pyramids = rescore_pyramids(boxes, centers, pyramids, global_maps, stride)
        boxes = refine_boxes(boxes, centers, pyramids, (width, height))
    return recover_table(
        boxes,
        scores[keep],
        is_header=(labels[keep] == HEADER_LABEL) & recovery['header'],
        cell_mask=None if global_maps is None else global_maps[0],
        stride=stride,
        overlap_threshold=recovery['overlap'],
        search_blanks=recovery['search_blanks'],
        merge_blanks=recovery['merge_blanks'],
    )
