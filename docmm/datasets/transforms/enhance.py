"""Transforms for page enhancement: pairs of an input image and its target."""

from collections.abc import Sequence
from functools import partial
from typing import override

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform

from docmm.datasets.synthetic.common.phrases import choose_item
from docmm.datasets.synthetic.enhance.degradation import degrade_page
from docmm.datasets.synthetic.enhance.overlays import OverlayGenerator
from docmm.errors import LabelError
from docmm.imaging import degrade
from docmm.imaging.normalize import estimate_text_height, extract_foreground, normalize_contrast
from docmm.io.pages import read_image
from docmm.registry import TRANSFORMS
from docmm.structures.data_sample import PairDataSample
from docmm.structures.labels import PairLabel

from .loading import LoadImage, Results, create_rng, pack_inputs


@TRANSFORMS.register_module()
class LoadPair(BaseTransform):
    """Sets ``img``, ``gt_img``, ``mode`` and ``text_size`` (in pixels) for training.

    A clean page is its own target, and its mode is None. Inputs for ``binarize`` are
    contrast-normalized.

    Args:
        cache_mb: The size of each process's cache of decoded pages, in MiB. Decoding a page takes
            longer than training on a crop of it.
    """

    def __init__(self, cache_mb: int = 1500) -> None:
        self.remaining_cache_bytes = cache_mb << 20
        self.cache: dict[tuple[str, int], Results] = {}

    @override
    def transform(self, results: Results) -> Results:
        label = PairLabel(**results.pop('label'))
        cache_key = results.get('record')
        if cache_key in self.cache:
            return results | self.cache[cache_key]
        image = LoadImage()(results)['img']
        target = read_image(label.target) if label.target else image
        pair = {
            'img': normalize_contrast(image) if label.mode == 'binarize' else image,
            'gt_img': target,
            'mode': label.mode,
            'text_size': np.clip(estimate_text_height(extract_foreground(target)) or 16, 7, 40),
        }
        byte_count = image.nbytes * (2 if label.target else 1)
        if cache_key and byte_count <= self.remaining_cache_bytes:
            self.cache[cache_key] = pair
            self.remaining_cache_bytes -= byte_count
        return results | pair


@TRANSFORMS.register_module()
class RandomPairCrop(BaseTransform):
    """Crops the same random square from an image and its target.

    Args:
        size: The side of the crop, in pixels.
        warp: The probability of also scaling and rotating, which blurs the target slightly.
        scales: The range of the log-uniform scale factor.
        degrees: The maximum absolute rotation angle.
        flip: The probability of a horizontal flip.
    """

    def __init__(
        self,
        size: int = 128,
        warp: float = 0.5,
        scales: tuple[float, float] = (1, 1),
        degrees: float = 10,
        flip: float = 0,
    ) -> None:
        self.size = size
        self.warp_probability = warp
        self.scales = scales
        self.degrees = degrees
        self.flip_probability = flip

    @override
    def transform(self, results: Results) -> Results:
        scale = 1.0
        degrees = 0.0
        if np.random.rand() < self.warp_probability:
            scale = float(np.exp(np.random.uniform(*np.log(self.scales))))
            degrees = np.random.uniform(-self.degrees, self.degrees)
        image_size = np.array(results['img'].shape[1::-1])
        half_window = np.minimum(self.size / scale, image_size) / 2
        center = np.floor(np.random.uniform(half_window, image_size - half_window))
        matrix = cv2.getRotationMatrix2D(center.tolist(), degrees, scale)
        matrix[:, 2] += self.size // 2 - center
        should_flip = np.random.rand() < self.flip_probability
        crop_size = (self.size, self.size)
        for key in ('img', 'gt_img'):
            crop = cv2.warpAffine(
                results[key], matrix, crop_size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT
            )
            results[key] = np.ascontiguousarray(crop[:, ::-1] if should_flip else crop)
        results.update(text_size=results['text_size'] * scale, img_shape=crop_size)
        return results


def _augment_binarization_input(
    image: np.ndarray, target: np.ndarray, rng: np.random.Generator, text_size: float
) -> np.ndarray:
    """Apply random degradations and color jitter to the input of a real pair."""
    degradations = (
        (partial(degrade.add_bleed_through, verso=target), 0.35),
        (degrade.add_stains, 0.12),
        (degrade.add_shadow, 0.08),
        (degrade.add_noise, 0.15),
        (degrade.apply_jpeg_compression, 0.1),
    )
    image = degrade.apply_random_subset(degradations, image, rng, text_size)
    gains = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.04, 3))
    offsets = 215 * (1 - gains) + rng.normal(0, 8)
    return cv2.transform(image, np.column_stack([np.diag(gains), offsets]))


@TRANSFORMS.register_module()
class RandomDegradation(BaseTransform):
    """Synthesizes a pair from a clean page. It also degrades real pairs of mode ``binarize``.

    Args:
        modes: The modes from which one is drawn for each clean page.
        identity_probability: The probability that a clean page is not degraded.
        system_fonts: Also use the installed fonts for watermarks and seals.
    """

    def __init__(
        self, modes: Sequence[str], identity_probability: float = 0.1, system_fonts: bool = True
    ) -> None:
        self.modes = modes
        self.identity_probability = identity_probability
        self.overlay_generator = OverlayGenerator(system_fonts)

    @override
    def transform(self, results: Results) -> Results:
        rng = create_rng()
        image = results['img']
        text_size = results['text_size']
        if results['mode'] is None:
            mode = choose_item(rng, self.modes)
            is_identity = rng.random() < self.identity_probability
            image, target = degrade_page(
                image, mode, rng, text_size, self.overlay_generator, is_identity
            )
            results.update(mode=mode, gt_img=target)
            if mode == 'binarize':
                image = normalize_contrast(image)
        elif results['mode'] == 'binarize':
            image = _augment_binarization_input(image, results['gt_img'], rng, text_size)
        results['img'] = image
        return results


@TRANSFORMS.register_module()
class PackPairInputs(BaseTransform):
    """Packs ``inputs``, uint8 of shape ``(3, H, W)``, and a ``PairDataSample``."""

    @override
    def transform(self, results: Results) -> Results:
        packed = pack_inputs(results, PairDataSample)
        sample = packed['data_samples']
        if 'gt_img' in results:
            sample.gt_img = torch.from_numpy(results['gt_img']).permute(2, 0, 1)
            sample.mode = results['mode']
        else:
            sample.gt_label = results['label']
            sample.mode = results['label']['mode']
        if sample.mode is None:
            raise LabelError(
                f'{results["img_path"]}: expected a pair, got a clean page, which is valid only '
                'in a training pipeline with RandomDegradation'
            )
        return packed
