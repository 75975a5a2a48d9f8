"""Tiled page enhancement and residual sampling, on any inference backend."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial

import cv2
import numpy as np

from docmm.errors import OptionError
from docmm.imaging.normalize import has_light_foreground, normalize_contrast
from docmm.imaging.tiles import compute_tile_spans
from docmm.runtime.backend import Array, InferenceBackend

NUM_TIMESTEPS = 100
"""The number of diffusion timesteps, which is also the maximum number of sampling steps."""

ALPHAS_CUMPROD = np.cumprod(
    1 - np.linspace(1e-3 / NUM_TIMESTEPS, 20 / NUM_TIMESTEPS, NUM_TIMESTEPS)
)
"""The fraction of the variance that is signal, at each timestep."""

# In pixels. Tiles start at multiples of it, so overlapping tiles receive the same noise.
_NOISE_PERIOD = 64
_TILE_OVERLAP = 2 * _NOISE_PERIOD
_MAX_BATCH_PIXELS = 4_200_000
# In gray levels. A change up to this size is network noise, which would mottle the background.
_MAX_IGNORED_CHANGE = 2

type _TileFunction = Callable[[np.ndarray], np.ndarray]


@cache
def _get_noise_pattern(channels: int) -> np.ndarray:
    # Unlike that of a Generator, the stream of a RandomState is stable across NumPy releases.
    noise = np.random.RandomState(0).randn(1, channels, _NOISE_PERIOD, _NOISE_PERIOD)
    return noise.astype(np.float32)


def sample_residual(model: InferenceBackend, coarse: Array, steps: int) -> Array:
    """Sample the residual deterministically, at evenly spaced timesteps.

    Args:
        model: The backend of a DocDiff model.
        coarse: The coarse prediction in [0, 1], shape ``(N, C, H, W)``.
        steps: The number of sampling steps, at least 1.

    Returns:
        The residual to add to ``coarse``, of the same shape.
    """
    batch_size, channels, height, width = coarse.shape
    noise = _get_noise_pattern(channels) * np.float32(model.settings['noise_std'])
    repeats = (batch_size, 1, -(-height // _NOISE_PERIOD), -(-width // _NOISE_PERIOD))
    residual = np.tile(noise, repeats)[..., :height, :width]
    timesteps = np.linspace(NUM_TIMESTEPS - 1, 0, steps).round().astype(int).tolist()
    run_step = model.get_function('step')
    for timestep, next_timestep in itertools.pairwise([*timesteps, None]):
        alpha = ALPHAS_CUMPROD[timestep]
        next_alpha = 1.0 if next_timestep is None else ALPHAS_CUMPROD[next_timestep]
        sample_weight = np.sqrt((1 - next_alpha) / (1 - alpha))
        prediction_weight = np.sqrt(next_alpha) - sample_weight * np.sqrt(alpha)
        weights = np.array([sample_weight, prediction_weight], np.float32)
        (residual,) = run_step(residual, coarse, np.array([timestep], np.float32), weights)
    return residual


def _blend_tiles(tiles: list[np.ndarray]) -> np.ndarray:
    """Concatenate overlapping tiles along axis 0, cross-fading each overlap in place."""
    weights = np.linspace(-0.5, 1.5, _TILE_OVERLAP, dtype=np.float32).clip(0, 1)[:, None, None]
    for previous, tile in itertools.pairwise(tiles):
        blended = tile[:_TILE_OVERLAP] * weights + previous[-_TILE_OVERLAP:] * (1 - weights)
        tile[:_TILE_OVERLAP] = np.rint(blended)
    return np.concatenate([tile[:-_TILE_OVERLAP] for tile in tiles[:-1]] + tiles[-1:])


def apply_tiled(function: _TileFunction, image: np.ndarray, tile_size: int) -> np.ndarray:
    """Apply a function to overlapping tiles of an image, and blend the results.

    Args:
        function: Maps uint8 of shape ``(h, w, C)`` to uint8 of shape ``(h, w, D)``.
        image: uint8 of shape ``(H, W, C)``.
        tile_size: The nominal side of a tile, in pixels.

    Returns:
        uint8 of shape ``(H, W, D)``.
    """
    height, width = image.shape[:2]
    row_spans = compute_tile_spans(height, tile_size, _TILE_OVERLAP, _NOISE_PERIOD)
    column_spans = compute_tile_spans(width, tile_size, _TILE_OVERLAP, _NOISE_PERIOD)
    strips = []
    for rows in row_spans:
        tiles = [function(image[rows, columns]).swapaxes(0, 1) for columns in column_spans]
        strips.append(_blend_tiles(tiles).swapaxes(0, 1))
    return _blend_tiles(strips)


def check_options(model: InferenceBackend, mode: str, steps: int) -> None:
    """Validate the options of :func:`restore_pages`.

    Args:
        model: The backend of a DocDiff model.
        mode: The enhancement mode.
        steps: The number of sampling steps.

    Raises:
        OptionError: The model was not trained for ``mode``, or ``steps`` is out of range.
    """
    if mode not in (modes := model.settings['modes']):
        raise OptionError(
            f'mode must be one that the model was trained for ({", ".join(modes)}), got {mode!r}',
            option='mode',
        )
    if not 0 <= steps <= NUM_TIMESTEPS:
        raise OptionError(f'steps must be in [0, {NUM_TIMESTEPS}], got {steps}', option='steps')


def _restore_tile(
    model: InferenceBackend, tile: np.ndarray, mode: str, steps: int, refine_only: bool
) -> np.ndarray:
    """Restore one tile of ``n`` pages, stacked along the channels as ``(h, w, 3 * n)``."""
    settings = model.settings
    stride = settings['stride']
    height, width = tile.shape[:2]
    padding = 2 * stride if mode == 'deblur' else 0  # Keeps the page border from being sharpened.
    bottom = padding + -height % stride
    right = padding + -width % stride
    padded = cv2.copyMakeBorder(tile, padding, bottom, padding, right, cv2.BORDER_REFLECT)
    batch = np.stack(cv2.split(padded)).reshape(-1, 3, *padded.shape[:2]) * np.float32(1 / 255)
    if refine_only:
        batch = model.ops.to_device(batch.mean(1, keepdims=True) if mode == 'binarize' else batch)
    else:
        mode_one_hot = np.array([[name == mode for name in settings['modes']]], np.float32)
        (batch,) = model.get_function('coarse')(batch, mode_one_hot)
    if steps:
        max_residual = 1 if refine_only else settings['max_residual']
        batch = batch + sample_residual(model, batch, steps).clip(-max_residual, max_residual)
    planes = itertools.chain.from_iterable(model.ops.to_numpy(batch))
    restored = cv2.merge([cv2.convertScaleAbs(plane.clip(0), alpha=255) for plane in planes])
    restored = np.atleast_3d(restored)
    if restored.shape == padded.shape:
        np.copyto(restored, padded, where=cv2.absdiff(restored, padded) <= _MAX_IGNORED_CHANGE)
    return restored[padding : padding + height, padding : padding + width]


def _invert_selected(images: list[np.ndarray], is_selected: list[bool]) -> list[np.ndarray]:
    return [
        255 - image if should_invert else image
        for image, should_invert in zip(images, is_selected, strict=True)
    ]


def _restore_batch(
    model: InferenceBackend, images: list[np.ndarray], mode: str, steps: int, refine_only: bool
) -> list[np.ndarray]:
    """Restore pages of equal size in one batch."""
    restore_tile = partial(_restore_tile, model, mode=mode, steps=steps, refine_only=refine_only)

    def run_model(pages: list[np.ndarray]) -> list[np.ndarray]:
        stacked = cv2.merge(pages) if len(pages) > 1 else pages[0]
        return np.dsplit(apply_tiled(restore_tile, stacked, model.settings['tile']), len(pages))

    if mode == 'binarize':
        outputs = run_model(images if refine_only else list(map(normalize_contrast, images)))
        return [(output[..., 0] > 127) * np.uint8(255) for output in outputs]
    # In the training data, a dark background is mostly a shadow or a border.
    is_inverted = list(map(has_light_foreground, images))
    return _invert_selected(run_model(_invert_selected(images, is_inverted)), is_inverted)


def restore_pages(
    model: InferenceBackend,
    images: Sequence[np.ndarray],
    mode: str,
    steps: int,
    refine_only: bool = False,
) -> list[np.ndarray]:
    """Enhance pages. Those of equal size are batched, up to the batch size of the backend.

    Args:
        model: The backend of a DocDiff model.
        images: uint8 RGB pages, each of shape ``(H, W, 3)``.
        mode: One of the modes that the model was trained for.
        steps: The number of sampling steps of the refiner. 0 skips the refiner.
        refine_only: Treat ``images``, the outputs of another model, as the coarse prediction.

    Returns:
        For each page, uint8 RGB of the same shape. For ``binarize``, 0 or 255 of shape ``(H, W)``.

    Raises:
        OptionError: ``mode`` or ``steps`` is invalid.
    """
    check_options(model, mode, steps)
    tile_size = model.settings['tile']
    indices_by_size = defaultdict(list)
    for index, image in enumerate(images):
        indices_by_size[image.shape[:2]].append(index)
    results: dict[int, np.ndarray] = {}
    for (height, width), indices in indices_by_size.items():
        tile_area = min(height, tile_size) * min(width, tile_size)
        max_batch_size = model.ops.batch_size_multiplier
        batch_size = int(np.clip(_MAX_BATCH_PIXELS // tile_area, 1, max_batch_size))
        for batch_indices in itertools.batched(indices, batch_size):
            batch = [images[index] for index in batch_indices]
            restored = _restore_batch(model, batch, mode, steps, refine_only)
            results.update(zip(batch_indices, restored, strict=True))
    return [results[index] for index in range(len(images))]
