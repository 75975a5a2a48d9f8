"""Transforms for text spotting: images with word polygons."""

from collections.abc import Iterator
from typing import override

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import InstanceData
from mmocr.structures import TextSpottingDataSample

from docmm.imaging import affine
from docmm.imaging.degrade import degrade_image
from docmm.processing.spotting.geometry import measure_word_size
from docmm.registry import TRANSFORMS

from .loading import Results, create_rng, pack_inputs, replace_image


@TRANSFORMS.register_module()
class RandomWordCrop(BaseTransform):
    """Crops a randomly scaled and rotated window around a random word.

    Args:
        size: The ``(height, width)`` of the crop, in pixels.
        word_heights: The minimum, mode and maximum of the word's height after scaling, in pixels.
        slanted_gain: A factor on that height for a word that is not horizontal.
        short_sides: The range of the image's short side after scaling, in pixels. If given, it
            determines the scale instead of ``word_heights``.
        stretch: The maximum absolute natural logarithm of an additional horizontal scale.
        degrees: The standard deviation of the rotation angle.
        rotation_probability: The probability of that rotation.
        degradation_probability: The probability of simulated scanning artifacts.
        inversion_probability: The probability of inverting the intensities.
    """

    def __init__(
        self,
        size: tuple[int, int],
        word_heights: tuple[float, float, float] = (12, 16, 27),
        slanted_gain: float = 1.15,
        short_sides: tuple[int, int] | None = None,
        stretch: float = 0.15,
        degrees: float = 25,
        rotation_probability: float = 0.06,
        degradation_probability: float = 0.3,
        inversion_probability: float = 0.04,
    ) -> None:
        self.crop_size = np.array(size[::-1])  # (width, height)
        self.word_heights = word_heights
        self.slanted_gain = slanted_gain
        self.short_sides = short_sides
        self.stretch = stretch
        self.degrees = degrees
        self.rotation_probability = rotation_probability
        self.degradation_probability = degradation_probability
        self.inversion_probability = inversion_probability

    def _crop_window(
        self, image: np.ndarray, center: np.ndarray, scales: np.ndarray, degrees: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the crop around ``center``, and the affine matrix from the image to the crop."""
        # Resize only the region that the rotated window can cover.
        half_window = self.crop_size / scales / 2
        radius = np.hypot(*half_window) if abs(degrees) > 2 else 1.1 * half_window
        corners = np.rint([center - radius, center + radius + 1]).clip(0, image.shape[1::-1])
        (x1, y1), (x2, y2) = corners.astype(int)
        region, matrix = affine.resize_image(image[y1:y2, x1:x2], *scales)
        matrix = affine.compose_matrices(affine.make_scale_matrix(1, 1, (-x1, -y1)), matrix)
        region_center = affine.map_points(center, matrix)
        angle = degrees if abs(degrees) > 0.5 else 0.0
        rotation = cv2.getRotationMatrix2D(region_center.tolist(), angle, 1)
        rotation[:, 2] += np.rint(self.crop_size / 2 - region_center)
        background = np.atleast_1d(np.median(region[::8, ::8], (0, 1))).tolist()
        crop = cv2.warpAffine(
            region, rotation, self.crop_size.tolist(), flags=cv2.INTER_CUBIC, borderValue=background
        )
        return crop, affine.compose_matrices(matrix, rotation)

    @override
    def transform(self, results: Results) -> Results:
        rng = create_rng()
        image = results['img']
        image_size = np.array(image.shape[1::-1])
        center = rng.uniform(0, image_size)
        scale = 1.0
        target_height = self.word_heights[1]
        if words := [word for word in results['label']['words'] if word['text']]:
            word = words[rng.integers(len(words))]
            polygon = affine.map_points(np.reshape(word['polygon'], (-1, 2)), results['matrix'])
            center = polygon.mean(0)
            word_height = max(measure_word_size(polygon, len(word['text'])), 4)
            target_height = np.exp(rng.triangular(*np.log(self.word_heights)))
            if np.ptp(polygon[:, 1]) > 1.4 * word_height:
                target_height *= self.slanted_gain
            scale = target_height / word_height
        if self.short_sides:
            scale = rng.uniform(*self.short_sides) / image_size.min()
        scales = scale * np.array([np.exp(rng.uniform(-1, 1) * self.stretch), 1])
        # Keep the window inside the image where possible, except for a narrow margin.
        half_window = self.crop_size / scales / 2
        center_bounds = np.sort([0.92 * half_window, image_size - 0.92 * half_window], 0)
        center = (center + rng.uniform(-0.6, 0.6, 2) * half_window).clip(*center_bounds)
        angle_std = self.degrees if rng.random() < self.rotation_probability else 0.5
        crop, matrix = self._crop_window(image, center, scales, rng.normal(0, angle_std))
        if rng.random() < self.degradation_probability:
            crop = degrade_image(crop, rng, 0.4 * target_height)
        if rng.random() < self.inversion_probability:
            crop = 255 - crop
        return replace_image(results, crop, matrix)


@TRANSFORMS.register_module()
class PackWordInputs(BaseTransform):
    """Packs ``inputs`` and a ``TextSpottingDataSample``, with ``gt_instances`` in input pixels.

    The metainfo includes ``partial`` and ``caseless``.

    Args:
        heights: The range of word heights for training, in pixels. Words outside it are marked as
            ignored, as are words that the image border truncates. Words taller than 4/3 of the
            maximum are background, because a coarser scale detects them.
    """

    def __init__(self, heights: tuple[float, float] | None = None) -> None:
        self.heights = heights

    @staticmethod
    def tokenize_label(label: dict) -> Iterator[str]:
        """Split a label into tokens, for the vocabulary check.

        Args:
            label: A serialized ``WordsLabel``.

        Returns:
            The characters of all words.
        """
        return (character for word in label['words'] for character in word['text'])

    @override
    def transform(self, results: Results) -> Results:
        packed = pack_inputs(results, TextSpottingDataSample)
        label = results['label']
        words = label['words']
        image_size = np.array(results['img_shape'][::-1])
        offsets = np.cumsum([0, *(len(word['polygon']) // 2 for word in words)])
        points = np.reshape([value for word in words for value in word['polygon']], (-1, 2))
        points = affine.map_points(points, results['matrix']).astype(np.float32)
        top_left = np.minimum.reduceat(points, offsets[:-1])
        bottom_right = np.maximum.reduceat(points, offsets[:-1])
        is_visible = ((bottom_right > 0) & (top_left < image_size)).all(1)
        is_truncated = ((top_left < -2) | (bottom_right > image_size + 2)).any(1)
        indices = []
        polygons = []
        ignored = []
        for index in np.flatnonzero(is_visible).tolist():
            text = words[index]['text']
            polygon = points[offsets[index] : offsets[index + 1]]
            is_valid = text and (bottom_right[index] - top_left[index]).min() >= 1
            if self.heights:
                min_height, max_height = self.heights
                height = measure_word_size(polygon, len(text))
                if text and height > max_height * 4 / 3:
                    continue
                if is_truncated[index] or not min_height <= height <= max_height:
                    is_valid = False
            indices.append(index)
            polygons.append(polygon.ravel())
            ignored.append(not is_valid)
        sample = packed['data_samples']
        sample.set_metainfo({key: label[key] for key in ('partial', 'caseless')})
        sample.gt_instances = InstanceData(
            bboxes=torch.from_numpy(np.hstack([top_left, bottom_right])[indices]),
            labels=torch.zeros(len(indices), dtype=torch.long),
            ignored=torch.tensor(ignored, dtype=torch.bool),
            polygons=polygons,
            texts=[words[index]['text'] for index in indices],
        )
        return packed
