"""Transforms for table structure recognition."""

from dataclasses import replace
from typing import override

import numpy as np
from mmcv.transforms import BaseTransform

from docmm.errors import LabelError
from docmm.imaging import affine
from docmm.imaging.degrade import degrade_image
from docmm.processing.image_preprocessor import Resizer, TextNormalizer
from docmm.registry import TRANSFORMS
from docmm.structures import Table, Word
from docmm.structures.data_sample import TableDataSample
from docmm.structures.word import compute_enclosing_box

from .loading import Results, create_rng, pack_inputs, replace_image, sample_stretch


@TRANSFORMS.register_module()
class LoadTable(BaseTransform):
    """Replaces ``label`` with ``gt_table`` and ``word_labels``, for training.

    If the label has no header annotation, the rows that the first row's cells span are the header.
    """

    @override
    def transform(self, results: Results) -> Results:
        label = results.pop('label')
        table = Table.from_dict(label['table'])
        if any(cell.text for cell in table.cells) and not any(cell.bbox for cell in table.cells):
            raise LabelError(
                f'{results["img_path"]}: training requires a bbox for each cell with text, '
                'but the cells have no boxes'
            )
        if not label['marks_headers']:
            first_row_spans = (cell.rowspan for cell in table.cells if cell.row == 0)
            header_row_count = max(first_row_spans, default=0)
            for cell in table.cells:
                cell.header = cell.row < header_row_count
        results['gt_table'] = table
        results['word_labels'] = label.get('words', ())
        return results


@TRANSFORMS.register_module()
class RandomMargins(BaseTransform):
    """Crops each side at a random position between the table's text and the image border.

    Args:
        prob: The probability of applying the transform.
    """

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = prob

    @override
    def transform(self, results: Results) -> Results:
        cells = results['gt_table'].cells
        text_box = compute_enclosing_box(cell.bbox for cell in cells if cell.bbox)
        if text_box is None or np.random.rand() >= self.prob:
            return results
        height, width = results['img_shape']
        max_box = np.array([0, 0, width, height])
        min_box = affine.map_boxes(np.array(text_box), results['matrix'])[0] + (-2, -2, 2, 2)
        min_box = min_box.clip(0, [width, height] * 2)
        crop_box = min_box + (max_box - min_box) * np.random.rand(4) ** 1.5
        x1, y1, x2, y2 = crop_box.round().astype(int)
        crop = results['img'][y1:y2, x1:x2]
        return replace_image(results, crop, affine.make_scale_matrix(1, 1, (-x1, -y1)))


@TRANSFORMS.register_module()
class Degrade(BaseTransform):
    """Adds scanning artifacts, scaled to the text height.

    Args:
        prob: The probability of applying the transform.
    """

    def __init__(self, prob: float = 0.4) -> None:
        self.prob = prob

    @override
    def transform(self, results: Results) -> Results:
        heights = [cell.bbox[3] - cell.bbox[1] for cell in results['gt_table'].cells if cell.bbox]
        if heights and np.random.rand() < self.prob:
            text_height = 0.6 * np.quantile(heights, 0.25) * results['matrix'][1, 1]
            results['img'] = degrade_image(results['img'], create_rng(), max(text_height, 4))
        return results


@TRANSFORMS.register_module()
class NormalizeTable(BaseTransform):
    """Converts the image to light text on black, deskews it and scales it to one text height.

    Args:
        text_height: The height of a tall letter in the result, in pixels.
        jitter: For training, the maximum absolute natural log of a random scale on each axis.
        long_side: The minimum and maximum long side in pixels, which override ``text_height``.
    """

    def __init__(
        self,
        text_height: float = TextNormalizer.text_height,
        jitter: float = 0.0,
        long_side: tuple[float, float] = TextNormalizer.long_side,
    ) -> None:
        self.normalizer = TextNormalizer(text_height, long_side)
        self.jitter = jitter

    @override
    def transform(self, results: Results) -> Results:
        image, matrix = self.normalizer(results['img'], sample_stretch(self.jitter))
        return replace_image(results, image, matrix)


@TRANSFORMS.register_module()
class ResizeTable(BaseTransform):
    """Resizes the image, preserving its aspect ratio.

    Args:
        bounds: The maximum short side and long side, in pixels.
        min_bounds: For training, the bounds are sampled uniformly between these and ``bounds``.
        factor: A fixed scale factor, reduced if the result would exceed the bounds.
    """

    def __init__(
        self,
        bounds: tuple[int, int],
        min_bounds: tuple[int, int] | None = None,
        factor: float | None = None,
    ) -> None:
        self.resizer = Resizer(bounds, factor)
        self.bounds = bounds
        self.min_bounds = min_bounds

    @override
    def transform(self, results: Results) -> Results:
        resizer = self.resizer
        if self.min_bounds:
            resizer = replace(resizer, bounds=np.random.uniform(self.min_bounds, self.bounds))
        image, matrix = resizer(results['img'])
        return replace_image(results, image, matrix)


@TRANSFORMS.register_module()
class PackTableInputs(BaseTransform):
    """Packs ``inputs``, uint8 of shape ``(channels, height, width)``, and a ``TableDataSample``.

    Args:
        with_words: Whether to set the sample's ``words``, in input pixels, from the label. A list
            of ``Word`` in ``results['words']``, which inference supplies, is always packed.
    """

    def __init__(self, with_words: bool = False) -> None:
        self.with_words = with_words

    @override
    def transform(self, results: Results) -> Results:
        packed = pack_inputs(results, TableDataSample)
        sample = packed['data_samples']
        if 'gt_table' in results:
            image_size = results['img_shape'][::-1]
            sample.gt_table = affine.map_table(results['gt_table'], results['matrix'], image_size)
        if 'label' in results:
            sample.gt_label = results['label']
        words = results.get('words')
        if words is None and self.with_words:
            labels = results['label']['words'] if 'label' in results else results['word_labels']
            words = [Word.from_box(label['bbox'], label['text']) for label in labels]
        if words is not None:
            sample.words = [affine.map_word(word, results['matrix']) for word in words]
        return packed
