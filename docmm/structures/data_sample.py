"""The data samples that pass from the data loader, through a model, to the metric."""

from mmdet.structures import DetDataSample
from mmengine.structures import BaseDataElement


class TableDataSample(DetDataSample):
    """mmdet's data sample, with table fields.

    Its metainfo has ``img_path`` (the sample name), ``record`` (the store path and record index),
    ``ori_shape``, ``img_shape`` and ``matrix`` (the 2x3 affine matrix from the original image to
    the network input).

    Attributes:
        gt_table (Table): The label, in pixels of the network input.
        gt_label (dict): The stored label, in pixels of the original image. Test pipelines only.
        pred_table (Table): The prediction, in pixels of the original image.
    """


class PairDataSample(BaseDataElement):
    """The data sample of the ``enhance`` task.

    Attributes:
        mode (str): One of ``MODES``.
        gt_img (Tensor): The target, uint8 of shape ``(3, height, width)``. Training pipelines only.
        gt_label (dict): The stored label. Test pipelines only.
        pred_img (np.ndarray): The uint8 prediction: RGB, or one channel of 0 and 255 for
            ``binarize``.
    """


class DocumentDataSample(BaseDataElement):
    """The data sample of the ``extraction`` task.

    Attributes:
        gt_label (FieldsLabel): The label, with boxes in pixels of the network input.
        pred_extraction (Extraction): The prediction, with boxes in pixels of the original image.
    """
