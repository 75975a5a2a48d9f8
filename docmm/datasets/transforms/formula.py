"""Transforms for formula images and their LaTeX labels."""

from typing import override

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.structures import LabelData
from mmocr.structures import TextRecogDataSample

from docmm.errors import InputError
from docmm.imaging import degrade
from docmm.io.files import add_error_context
from docmm.latex.normal_form import normalize_latex
from docmm.processing.formula.preprocess import normalize_formula, stretch_contrast
from docmm.registry import TRANSFORMS

from .loading import Results, create_rng, pack_inputs, replace_image, sample_stretch


@TRANSFORMS.register_module()
class LoadLatex(BaseTransform):
    """Replaces ``label`` with ``gt_tokens``, its tokens in normal form.

    Args:
        use_reference_tokens: For testing: use a public dataset's own tokens if the label has them.
        expand_operator_names: See :func:`docmm.latex.normal_form.normalize_latex`.
    """

    def __init__(
        self, use_reference_tokens: bool = False, expand_operator_names: bool = True
    ) -> None:
        self.use_reference_tokens = use_reference_tokens
        self.expand_operator_names = expand_operator_names

    def tokenize_label(self, label: dict) -> list[str]:
        """Compute the target tokens of a label.

        Args:
            label: A stored formula label, with ``latex`` and space-separated reference ``tokens``.

        Returns:
            The normal form of ``latex``. The reference tokens replace it if they are requested, or
            if ``latex`` is not well formed, as a few labels of public datasets are not.

        Raises:
            InputError: ``latex`` cannot be normalized, and there are no reference tokens.
        """
        if self.use_reference_tokens and label['tokens']:
            return label['tokens'].split()
        try:
            return normalize_latex(label['latex'], self.expand_operator_names)
        except InputError:
            if not label['tokens']:
                raise
            return label['tokens'].split()

    @override
    def transform(self, results: Results) -> Results:
        results['gt_tokens'] = self.tokenize_label(results.pop('label'))
        return results


@TRANSFORMS.register_module()
class RandomHandwritingDistortion(BaseTransform):
    """Shears, rotates and elastically warps dark-on-white ``img``, and varies its stroke width."""

    @override
    def transform(self, results: Results) -> Results:
        rng = create_rng()
        image = np.pad(results['img'], 8, 'edge')
        height, width = image.shape
        rows, columns = np.indices(image.shape, np.float32)
        shear = rng.normal(0, 0.13) * min(1, 70 / height)
        angle = rng.uniform(-1, 1) * min(0.08, 10 / width)
        amplitude = rng.uniform(0, 2.2)
        wavelength = rng.uniform(25, 50)
        map_x = columns + float(shear) * (rows - height / 2)
        map_y = rows + float(angle) * (columns - width / 2)
        map_x = map_x + amplitude * degrade.sample_smooth_noise(rng, image.shape, wavelength)
        map_y = map_y + amplitude * degrade.sample_smooth_noise(rng, image.shape, wavelength)
        image = cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        stroke_choice = rng.random()
        if stroke_choice < 0.3:
            morphology = cv2.erode if stroke_choice < 0.15 else cv2.dilate
            image = morphology(image, np.ones((2, 2), np.uint8))
        results['img'] = image
        return results


@TRANSFORMS.register_module()
class NormalizeFormula(BaseTransform):
    """Applies :func:`docmm.processing.formula.preprocess.normalize_formula` to ``img``.

    Args:
        text_height: The target symbol height, in pixels.
        jitter: For training, the maximum absolute natural logarithm of a random scale factor for
            each axis. If it is not 0, an oversized image is downscaled instead of rejected.
    """

    def __init__(self, text_height: float, jitter: float = 0.0) -> None:
        self.text_height = text_height
        self.jitter = jitter

    @override
    def transform(self, results: Results) -> Results:
        stretch = sample_stretch(self.jitter) if self.jitter else None
        with add_error_context(results.get('img_path')):
            image, matrix = normalize_formula(results['img'], self.text_height, stretch)
        return replace_image(results, image, matrix)


@TRANSFORMS.register_module()
class DistortFormula(BaseTransform):
    """Applies the degradations of a screenshot or a scan to a normalized ``img``.

    Args:
        prob: The probability of degrading an image.
    """

    def __init__(self, prob: float = 0.4) -> None:
        self.prob = prob

    @override
    def transform(self, results: Results) -> Results:
        if np.random.random() < self.prob:
            degradations = (
                (degrade.change_stroke_width, 0.8),
                (degrade.apply_blur, 0.35),
                (degrade.apply_jpeg_compression, 0.2),
            )
            # The degradations expect a dark-on-white image.
            degraded = degrade.apply_random_subset(degradations, ~results['img'], create_rng(), 6.5)
            results['img'] = stretch_contrast(~degraded)
        return results


@TRANSFORMS.register_module()
class PackFormulaInputs(BaseTransform):
    """Packs ``inputs``, uint8 of shape ``(1, height, width)``, and a ``TextRecogDataSample``."""

    @override
    def transform(self, results: Results) -> Results:
        packed = pack_inputs(results, TextRecogDataSample)
        packed['data_samples'].gt_text = LabelData(item=' '.join(results['gt_tokens']))
        return packed
