"""Synthetic watermarks and seals."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from docmm.datasets.synthetic.common.phrases import choose_item, sample_prose
from docmm.imaging import affine
from docmm.imaging.degrade import blend_overlay, sample_smooth_noise
from docmm.imaging.text_rendering import TextRenderer, sample_font_family

# Templates of each overlay type. They are cached: rendering is far slower than compositing.
_TEMPLATE_COUNT = 600
# Template sizes in pixels.
_WATERMARK_FONT_SIZE = 64
_SEAL_SIZE = 256
_SEAL_CENTER = np.full(2, _SEAL_SIZE // 2)
_STAMP_COLORS = (
    (215, 30, 35),
    (225, 45, 70),
    (190, 40, 40),
    (35, 60, 190),
    (110, 50, 170),
    (20, 130, 80),
)


def _warp_mask(
    mask: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], border_mode: int
) -> np.ndarray:
    """Warp a uint8 mask to a float32 alpha map of ``shape[:2]``."""
    # Downsample first, so that thin strokes do not alias.
    scale = min(1.0, 1.5 * float(np.hypot(*matrix[0, :2])))
    mask, resize_matrix = affine.resize_image(mask, scale, scale)
    matrix = affine.compose_matrices(affine.invert_matrix(resize_matrix), matrix)
    warped = cv2.warpAffine(mask, matrix, shape[1::-1], borderMode=border_mode)
    return warped.astype(np.float32) / 255


def _make_similarity_matrix(
    center: np.ndarray, degrees: float, scale: float, position: np.ndarray
) -> np.ndarray:
    """Make the matrix that rotates and scales about ``center``, and moves it to ``position``."""
    matrix = cv2.getRotationMatrix2D(center.tolist(), degrees, scale)
    matrix[:, 2] += position - center
    return matrix


def _draw_seal_text(
    mask: np.ndarray,
    renderer: TextRenderer,
    text: str,
    position: np.ndarray,
    degrees: float,
    max_width: float,
) -> None:
    """Draw ``text`` on ``mask`` in place, centered at ``position``."""
    text_mask = renderer.render_mask(text)
    text_size = np.array(text_mask.shape[::-1])
    scale = min(1.4, max_width / text_size[0])
    matrix = _make_similarity_matrix(text_size / 2, degrees, scale, position)
    np.maximum(mask, cv2.warpAffine(text_mask, matrix, mask.shape), out=mask)


def _render_round_seal(
    rng: np.random.Generator, renderer: TextRenderer, text: str, line_width: int
) -> np.ndarray:
    mask = np.zeros((_SEAL_SIZE, _SEAL_SIZE), np.uint8)
    cv2.circle(mask, _SEAL_CENTER.tolist(), 120, 255, line_width, cv2.LINE_AA)
    for inner_radius in (120 - 1.6 * line_width, 100 - 1.2 * renderer.size):
        if rng.random() < 0.4:
            cv2.circle(mask, _SEAL_CENTER.tolist(), int(inner_radius), 255, 2, cv2.LINE_AA)
    text_radius = 106 - 0.6 * renderer.size
    end_angle = -2.3  # radians, clockwise from the top
    for char in text:
        advance = renderer.measure_width(char) + 2
        angle_step = advance / text_radius
        end_angle += angle_step
        if end_angle > 2.9:
            break
        angle = end_angle - angle_step / 2
        position = _SEAL_CENTER + text_radius * np.array([np.sin(angle), -np.cos(angle)])
        _draw_seal_text(mask, renderer, char, position, -np.degrees(angle), advance)
    if rng.random() < 0.5:
        angles = np.arange(10) * np.pi / 5
        star = np.stack([np.sin(angles), -np.cos(angles)], 1) * np.tile([[40], [16]], (5, 1))
        cv2.fillPoly(mask, [(star + _SEAL_CENTER).astype(np.int32)], 255, cv2.LINE_AA)
    else:
        _draw_seal_text(mask, renderer, text.split()[-1], _SEAL_CENTER, 0, 100)
    scale_y = choose_item(rng, (1, 1, rng.uniform(0.6, 0.8)))
    return affine.resize_image(mask, 1, scale_y)[0]


def _render_rectangular_seal(
    rng: np.random.Generator, renderer: TextRenderer, text: str, line_width: int
) -> np.ndarray:
    mask = np.zeros((_SEAL_SIZE, _SEAL_SIZE), np.uint8)
    row_count = int(rng.integers(1, 4))
    half_height = int(0.8 * renderer.size * row_count) + 12
    top_left = (8, _SEAL_CENTER[1] - half_height)
    bottom_right = (_SEAL_SIZE - 8, _SEAL_CENTER[1] + half_height)
    cv2.rectangle(mask, top_left, bottom_right, 255, line_width)
    for row, word in enumerate(sorted(text.split(), key=len)[-row_count:]):
        offset = np.array([0, 1.5 * renderer.size * (row - (row_count - 1) / 2)])
        _draw_seal_text(mask, renderer, word, _SEAL_CENTER + offset, 0, 210)
    return mask


@dataclass(frozen=True)
class OverlayGenerator:
    """Adds random watermarks and seals to pages.

    Attributes:
        system_fonts: Whether to include the system's fonts.
        held_out: Whether to use the fonts and words reserved for test sets.
    """

    system_fonts: bool = True
    held_out: bool = False

    def _sample_styled_text(
        self, rng: np.random.Generator, font_size: int, word_count: int
    ) -> tuple[TextRenderer, str]:
        family = sample_font_family(rng, self.system_fonts, self.held_out)
        text = sample_prose(rng, word_count, self.held_out).strip('.,;:')
        path = choose_item(rng, (family.bold, family.bold, family.regular))
        return TextRenderer(path, font_size), text.upper() if rng.random() < 0.7 else text

    @lru_cache(_TEMPLATE_COUNT)  # noqa: B019  (only four distinct instances exist)
    def _render_watermark_template(self, template_index: int) -> np.ndarray:
        rng = np.random.default_rng([template_index, self.held_out])
        word_count = int(rng.integers(1, 4))
        renderer, text = self._sample_styled_text(rng, _WATERMARK_FONT_SIZE, word_count)
        mask = np.pad(renderer.render_mask(text), 2)
        if rng.random() < 0.12:  # outlined letters
            mask = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        return mask

    @lru_cache(_TEMPLATE_COUNT)  # noqa: B019
    def _render_seal_template(self, template_index: int) -> np.ndarray:
        rng = np.random.default_rng([template_index, self.held_out, 1])
        line_width = int(rng.integers(3, 10))
        render_seal = _render_round_seal if rng.random() < 0.7 else _render_rectangular_seal
        renderer, text = self._sample_styled_text(rng, int(rng.integers(22, 40)), 6)
        return render_seal(rng, renderer, text, line_width)

    def add_watermark(
        self, image: np.ndarray, rng: np.random.Generator, text_height: float
    ) -> np.ndarray:
        """Tile a text watermark across a page, above or below the page's text.

        Args:
            image: RGB uint8, shape ``(height, width, 3)``.
            rng: The random generator.
            text_height: The height of the page's text in pixels.

        Returns:
            A uint8 image of the same shape.
        """
        spacings = (_WATERMARK_FONT_SIZE * rng.uniform(0, (1.3, 2))).astype(int)
        template = self._render_watermark_template(int(rng.integers(_TEMPLATE_COUNT)))
        tile = np.pad(template, [(0, spacing) for spacing in spacings])
        direction = choose_item(rng, (0, 1, 1, 1, 1, -1, -1))
        degrees = direction * choose_item(rng, (45, rng.uniform(12, 65)))
        font_size = text_height * np.exp(rng.uniform(np.log(1.7 if degrees else 4.5), np.log(12)))
        center = rng.uniform(0, tile.shape[::-1])
        scale = font_size / _WATERMARK_FONT_SIZE
        matrix = _make_similarity_matrix(center, degrees, scale, np.zeros(2))
        gray = np.full(3, rng.uniform(0, 110))
        colors = (gray, gray, rng.uniform(0, 220, 3), choose_item(rng, _STAMP_COLORS))
        color = np.array(choose_item(rng, colors))
        alpha = _warp_mask(tile, matrix, image.shape, cv2.BORDER_WRAP) * rng.uniform(0.12, 0.65)
        return blend_overlay(image, alpha, color, opaque=rng.random() < 0.5)

    def add_seals(
        self, image: np.ndarray, rng: np.random.Generator, text_height: float
    ) -> np.ndarray:
        """Add colored seals of uneven opacity, which cover about a third of a page.

        Args:
            image: RGB uint8, shape ``(height, width, 3)``.
            rng: The random generator.
            text_height: The height of the page's text in pixels.

        Returns:
            A uint8 image of the same shape.
        """
        seal_width = text_height * rng.uniform(7, 20)
        image_size = np.array(image.shape[1::-1])
        image_area = image.shape[0] * image.shape[1]
        max_overhang = np.maximum(seal_width - image_size, 0) / 2
        seal_count = min(1 + rng.poisson(0.35 * image_area / seal_width**2), 30)
        for _ in range(seal_count):
            template = self._render_seal_template(int(rng.integers(_TEMPLATE_COUNT)))
            center = np.array(template.shape[::-1]) / 2
            position = rng.uniform(-max_overhang, image_size + max_overhang)
            degrees = rng.normal(0, 25)
            matrix = _make_similarity_matrix(center, degrees, seal_width / _SEAL_SIZE, position)
            alpha = _warp_mask(template, matrix, image.shape, cv2.BORDER_CONSTANT)
            alpha = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(0.3, 1))
            noise = sample_smooth_noise(rng, image.shape, text_height * np.exp(rng.uniform(-2, 1)))
            noise = noise * rng.uniform(0, 0.3)
            color = (choose_item(rng, _STAMP_COLORS) + rng.normal(0, 18, 3)).clip(0, 255)
            alpha *= (rng.uniform(0.55, 1.1) + noise).clip(0, 1)
            opaque = rng.random() < 0.2
            image = blend_overlay(image, alpha * (0.8 if opaque else 1), color, opaque)
        return image
