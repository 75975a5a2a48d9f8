"""Curved and rotated scene text on textured backgrounds, with word polygons."""

from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import Any

import cv2
import numpy as np
import skimage.data

from docmm.datasets.build import Entry
from docmm.datasets.synthetic.common.phrases import choose_item
from docmm.datasets.synthetic.common.word_sampling import WordSampler, iter_entries_with_words
from docmm.datasets.synthetic.options import SynthesisOptions
from docmm.imaging import affine, degrade
from docmm.imaging.text_rendering import ASCENT, TextRenderer, sample_font_family
from docmm.structures import Word
from docmm.structures.labels import Sample, WordsLabel

_IMAGE_SIZE = np.array((448, 336))  # width and height in pixels
# Copyright-free images in `skimage.data`.
_PHOTOGRAPH_NAMES = (
    'astronaut',
    'brick',
    'camera',
    'chelsea',
    'coffee',
    'coins',
    'grass',
    'gravel',
    'rocket',
)
_MAX_GLYPH_ANGLE = np.radians(100)  # from upright
_MAX_PHRASE_COUNT = 45  # A phrase for which no free position is found is discarded.
_POSITION_ATTEMPT_COUNT = 25


@cache
def _load_photograph(name: str) -> np.ndarray:
    image = getattr(skimage.data, name)()
    return image if image.ndim == 3 else np.dstack([image] * 3)


def _sample_background(rng: np.random.Generator) -> np.ndarray:
    """Sample a tinted crop of a photograph, overlaid with shapes that resemble signs."""
    photograph = _load_photograph(choose_item(rng, _PHOTOGRAPH_NAMES))
    center = rng.uniform(0, photograph.shape[1::-1]).tolist()
    matrix = cv2.getRotationMatrix2D(center, rng.uniform(0, 360), rng.uniform(0.6, 3))
    image = cv2.warpAffine(photograph, matrix, _IMAGE_SIZE.tolist(), borderMode=cv2.BORDER_REFLECT)
    overlay = image.copy()
    for _ in range(rng.integers(7)):
        shape_center = rng.uniform(0, _IMAGE_SIZE).tolist()
        shape_size = rng.uniform(40, 350, 2).tolist()
        rotated_box = (shape_center, shape_size, rng.normal(0, 20))
        color = rng.uniform(0, 255, 3).tolist()
        if rng.random() < 0.5:
            cv2.fillPoly(overlay, [cv2.boxPoints(rotated_box).astype(np.int32)], color, cv2.LINE_AA)
        else:
            cv2.ellipse(overlay, rotated_box, color, choose_item(rng, (-1, -1, 2, 5)), cv2.LINE_AA)
    image = cv2.addWeighted(image, 0.15, overlay, 0.85, 0)
    tint_weight = rng.uniform(0, 0.75)
    tint = np.full_like(image, rng.integers(0, 256, 3))
    return cv2.addWeighted(image, 1 - tint_weight, tint, tint_weight, 0)


@lru_cache(maxsize=1 << 14)
def _render_glyph(renderer: TextRenderer, char: str) -> np.ndarray:
    return renderer.render_mask(f' {char} ')  # The spaces are padding for overhanging strokes.


class _TextPath:
    """Words along a path that is centered on the origin and whose curvature changes linearly.

    The path runs at half the text height. Points are complex numbers ``x + iy`` in pixels.

    Attributes:
        char_edges: The arc lengths of the character boundaries, from the middle of the text.
        arc_lengths: The arc lengths at which ``angles`` and ``points`` are sampled.
        angles: The tangent angles in radians.
    """

    def __init__(
        self, rng: np.random.Generator, renderer: TextRenderer, texts: list[str], is_curved: bool
    ) -> None:
        self.renderer = renderer
        self.texts = texts
        self.is_curved = is_curved
        self.line = ' '.join(texts)
        em = renderer.size
        self.scale_x = np.exp(rng.uniform(-0.25, 0.15))
        letter_spacing = em * choose_item(rng, (0.02, 0.05, rng.uniform(0, 0.25)))
        advances = [
            renderer.measure_width(char) * self.scale_x + letter_spacing + 0.15 * em * (char == ' ')
            for char in self.line
        ]
        self.char_edges = np.cumsum([0, *advances]) - sum(advances) / 2
        self.arc_lengths = np.linspace(self.char_edges[0] - em, self.char_edges[-1] + em, 64)

        curvature = is_curved * choose_item(rng, (1, 1, -1)) / (em * rng.uniform(2.5, 8))
        curvature_slope = rng.normal(0, 1) / self.arc_lengths[-1] if rng.random() < 0.25 else 0
        angles = curvature * self.arc_lengths * (1 + curvature_slope * self.arc_lengths / 2)
        angles *= min(1, 0.85 * _MAX_GLYPH_ANGLE / (np.abs(angles).max() + 1e-9))
        max_rotation = _MAX_GLYPH_ANGLE - np.abs(angles).max()
        rotation = rng.normal(0, choose_item(rng, (0.1, 0.45, 0.9)))
        self.angles = angles + np.clip(rotation, -max_rotation, max_rotation)
        points = np.cumsum(np.exp(1j * self.angles)) * (self.arc_lengths[1] - self.arc_lengths[0])
        self.points = points - points.mean()

    def _interpolate_path(self, arc_lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the points and the unit tangents at ``arc_lengths``."""
        angles = np.interp(arc_lengths, self.arc_lengths, self.angles)
        return np.interp(arc_lengths, self.arc_lengths, self.points), np.exp(1j * angles)

    def compute_polygons(self) -> np.ndarray:
        """Return word polygons of shape ``(words, points, 2)``, clockwise from the top left."""
        polygons = []
        start = 0
        for text in self.texts:
            left, right = self.char_edges[[start, start + len(text)]] + (-1, 1)
            arc_lengths = np.linspace(left, right, 6 if self.is_curved else 2)
            points, tangents = self._interpolate_path(arc_lengths)
            normals = 1j * tangents * self.renderer.size  # downward, one em long
            has_descender = bool(set(text) & set('gjpqy,()'))
            top_edge = points - 0.5 * normals
            bottom_edge = points + (0.62 if has_descender else 0.47) * normals
            polygons.append(np.concatenate([top_edge, bottom_edge[::-1]]))
            start += len(text) + 1
        vertices = np.array(polygons)
        return np.stack([vertices.real, vertices.imag], -1)

    def render_mask(self, offset: complex, shape: tuple[int, int]) -> np.ndarray:
        """Render the text, translated by ``offset``, as a uint8 coverage mask of ``shape``."""
        mask: Any = np.zeros(shape, np.uint8)
        points, tangents = self._interpolate_path((self.char_edges[1:] + self.char_edges[:-1]) / 2)
        for char, point, tangent in zip(self.line, points + offset, tangents, strict=True):
            glyph = _render_glyph(self.renderer, char)
            center = glyph.shape[1] / 2 * self.scale_x + 1j * (ASCENT - 0.35) * self.renderer.size
            columns = np.array([tangent * self.scale_x, tangent * 1j, point - tangent * center])
            mask |= cv2.warpAffine(glyph, np.stack([columns.real, columns.imag]), shape[::-1])
        return mask


def _composite_text(rng: np.random.Generator, patch: np.ndarray, mask: np.ndarray) -> None:
    """Draw ``mask`` on ``patch`` in place, outlined if the background variance is high."""
    background = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)[mask > 0]
    background_mean = background.mean() if background.size else 0
    background_std = background.std() if background.size else 0
    polarity = 1 if rng.random() < np.clip((175 - background_mean) / 95, 0, 1) else -1
    gray_level = np.clip(background_mean + polarity * rng.uniform(75, 220), 0, 255)
    if background_std > 0.3 * abs(gray_level - background_mean) or rng.random() < 0.1:
        kernel_size = choose_item(rng, (3, 5))
        outline = cv2.dilate(mask, np.ones((kernel_size, kernel_size), np.uint8)) / np.float32(255)
        outline_color = np.full(3, 128 - polarity * 100)
        patch[:] = degrade.blend_overlay(patch, outline, outline_color, opaque=True)
    color = (gray_level + rng.normal(0, 30, 3) * (1, 0.3, 1.5)).clip(0, 255)
    patch[:] = degrade.blend_overlay(patch, mask / np.float32(255), color, opaque=True)


def _try_draw_text(
    rng: np.random.Generator, image: np.ndarray, occupied: np.ndarray, text_path: _TextPath
) -> list[Word]:
    """Draw ``text_path`` at a random free position, and update ``occupied``.

    Returns:
        The words with polygons in image pixels, or no words if no free position was found.
    """
    polygons = text_path.compute_polygons()
    top_left = np.floor(polygons.min((0, 1))).astype(int) - 3
    size = np.ceil(polygons.max((0, 1))).astype(int) + 3 - top_left
    if (size >= _IMAGE_SIZE).any():
        return []
    width, height = size
    footprint = np.zeros((height, width), np.uint8)
    contours = list((polygons - top_left).round().astype(np.int32))
    cv2.fillPoly(footprint, contours, 1)
    cv2.polylines(footprint, contours, True, 1, 3)
    for x, y in rng.integers(0, _IMAGE_SIZE - size, (_POSITION_ATTEMPT_COUNT, 2)):
        region = np.s_[y : y + height, x : x + width]
        if (occupied[region] & footprint).any():
            continue
        occupied[region] |= cv2.dilate(footprint, np.ones((3, 7), np.uint8))
        mask = text_path.render_mask(-complex(*top_left), footprint.shape)
        _composite_text(rng, image[region], mask)
        translation = affine.make_scale_matrix(1, 1, (x - top_left[0], y - top_left[1]))
        return [
            affine.map_word(Word(tuple(polygon.ravel()), text), translation)
            for polygon, text in zip(polygons, text_path.texts, strict=True)
        ]
    return []


def generate_scene(
    name: str, word_sampler: WordSampler, system_fonts: bool = True, curve_probability: float = 0.6
) -> Sample:
    """Generate a scene text image.

    Args:
        name: The sample name.
        word_sampler: The source of words and of random numbers.
        system_fonts: Whether to include the system's fonts.
        curve_probability: The probability that a phrase is curved, with a radius of about 2.5 to
            8 ems.

    Returns:
        A JPEG sample with a ``WordsLabel``.
    """
    rng = word_sampler.rng
    image = _sample_background(rng)
    occupied = np.zeros(_IMAGE_SIZE[::-1], np.uint8)
    em = rng.uniform(17, 28)
    words = []
    for _ in range(_MAX_PHRASE_COUNT):
        family = sample_font_family(rng, system_fonts, word_sampler.held_out)
        is_curved = rng.random() < curve_probability
        font_size = round(em * (rng.uniform(0.85, 1.2) if rng.random() < 0.97 else 3.5))
        path = choose_item(rng, (family.regular, family.bold, family.bold, family.italic))
        renderer = TextRenderer(path, font_size)
        texts = word_sampler.sample_words(int(rng.integers(1, 4)), 0.04, 0.1)
        if rng.random() < 0.35:
            texts = [text.upper() for text in texts]
        texts = list(filter(None, map(renderer.normalize_text, texts)))
        if texts:
            text_path = _TextPath(rng, renderer, texts, is_curved)
            words += _try_draw_text(rng, image, occupied, text_path)
    degradations = (
        (degrade.add_shading, 0.5),
        (degrade.apply_blur, 0.25),
        (degrade.add_noise, 0.3),
    )
    image = degrade.apply_random_subset(degradations, image, rng, 0.6 * em)
    jpeg_parameters = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 92))]
    _, encoded = cv2.imencode('.jpg', cv2.cvtColor(image, cv2.COLOR_RGB2BGR), jpeg_parameters)
    height, width = image.shape[:2]
    return Sample(name, encoded.tobytes(), width, height, WordsLabel(words).to_dict())


def iter_scene_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create the entries of the ``scenes`` kind, which mix straight and curved text.

    Args:
        options: The synthesis options.

    Returns:
        ``options.count`` entries.
    """
    return iter_entries_with_words(options, generate_scene)


def iter_curved_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create the entries of the ``curved`` kind, in which all text is curved.

    Args:
        options: The synthesis options.

    Returns:
        ``options.count`` entries.
    """
    return iter_entries_with_words(options, partial(generate_scene, curve_probability=1))
