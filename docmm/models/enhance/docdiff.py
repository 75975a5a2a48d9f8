"""DocDiff: a coarse predictor, and a diffusion model of its residual."""

from collections.abc import Sequence
from typing import Any, override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from docmm.errors import LabelError, OptionError
from docmm.models.exportable import ExportableModel, ExportSpec
from docmm.processing.enhance.predictor import ALPHAS_CUMPROD, NUM_TIMESTEPS, restore_pages
from docmm.registry import MODELS
from docmm.structures.data_sample import PairDataSample

_TIME_EMBEDDING_DIM = 32
_COARSE_OUTPUT_CHANNELS = {'background': 1, 'image': 3, 'change': 4}


def apply_low_pass(x: Tensor) -> Tensor:
    """Apply a 3x3 mean filter with zero padding.

    The paper's low-pass filter, ``x - H(x)``, amplifies the highest frequencies elevenfold.

    Args:
        x: Shape ``(..., H, W)``.

    Returns:
        The filtered tensor, of the same shape.
    """
    padded = F.pad(x, (1, 1, 1, 1))
    row_sums = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return (row_sums[..., :-2] + row_sums[..., 1:-1] + row_sums[..., 2:]) / 9


def apply_high_pass(x: Tensor) -> Tensor:
    """Apply the Laplacian ``H``, whose kernel has 8 at the center and -1 at the eight neighbors.

    Args:
        x: Shape ``(..., H, W)``.

    Returns:
        The filtered tensor, of the same shape.
    """
    return 9 * (x - apply_low_pass(x))


def _apply_random_blur(images: Tensor) -> Tensor:
    """Blend each image with one and two passes of the mean filter, with random weights."""
    blurred_once = 1 - apply_low_pass(1 - images)  # The inversion makes the padding white.
    blurred_twice = 1 - apply_low_pass(1 - blurred_once)
    blurred = blurred_once.lerp(blurred_twice, torch.rand_like(blurred_once[:, :1, :1, :1]))
    return images.lerp(blurred, torch.rand_like(blurred[:, :1, :1, :1]))


@MODELS.register_module()
class BCEDiceLoss(nn.Module):
    """Binary cross-entropy, plus half the Dice loss of the foreground over the whole batch."""

    def forward(self, background: Tensor, target: Tensor) -> Tensor:
        """Compute the loss.

        Args:
            background: Predicted background probabilities, shape ``(N, 1, H, W)``.
            target: 1 for background and 0 for foreground, of the same shape.

        Returns:
            A scalar.
        """
        background = background * (1 - 2e-5) + 1e-5
        cross_entropy = -(target * background.log() + (1 - target) * (1 - background).log()).mean()
        foreground = 1 - background
        gt_foreground = 1 - target
        intersection = (foreground * gt_foreground).sum()
        dice = (2 * intersection + 1) / ((foreground + gt_foreground).sum() + 1)
        return cross_entropy + 0.5 * (1 - dice)


@MODELS.register_module()
class DocDiff(ExportableModel):
    """A two-stage page enhancement model, on images in [0, 1].

    Args:
        coarse: The config of the coarse predictor. The model sets its channel counts.
        denoiser: The config of the refiner's network. The model sets its channel counts.
        modes: The enhancement modes to learn. With several, the coarse predictor is conditioned on
            the mode. ``binarize`` has one output channel, so it must be the only mode.
        loss_pixel: The config of the coarse predictor's loss.
        loss_residual: The config of the refiner's loss.
        output: What the coarse predictor outputs: the ``image``, as in the paper, or a ``change``
            to its input, which makes the identity on clean pages easy to learn.
        frequency_weights: The weights of the squared errors in the low frequencies of the coarse
            prediction, and in the high frequencies of the residual.
        blurred_target_ratio: The fraction of a training batch for which the refiner is conditioned
            on a blurred target, not the coarse prediction. This trains it to sharpen the outputs
            of other models.
        steps: The number of sampling steps in validation and testing.
        noise_std: The standard deviation of the sampler's fixed initial noise. 0 gives the most
            likely residual.
        max_residual: The maximum absolute residual at inference.
        tile: The tile size at inference, in pixels.
        data_preprocessor: mmengine's data preprocessor config.
        init_cfg: mmengine's initialization config.

    Raises:
        OptionError: ``modes`` combines ``binarize`` with another mode.
    """

    def __init__(
        self,
        coarse: dict,
        denoiser: dict,
        modes: Sequence[str],
        loss_pixel: dict,
        loss_residual: dict,
        output: str = 'image',
        frequency_weights: tuple[float, float] = (1.0, 2.0),
        blurred_target_ratio: float = 0.0,
        steps: int = 5,
        noise_std: float = 1.0,
        max_residual: float = 1.0,
        tile: int = 512,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        is_binarizer = 'binarize' in modes
        if is_binarizer and len(modes) > 1:
            raise OptionError(f'modes cannot combine binarize with another mode, got {list(modes)}')
        self.modes = list(modes)
        self.steps = steps
        self.tile = tile
        self.noise_std = noise_std
        self.max_residual = max_residual
        self.frequency_weights = frequency_weights
        self.blurred_target_ratio = blurred_target_ratio
        self.output = 'background' if is_binarizer else output
        self.out_channels = 1 if is_binarizer else 3
        coarse_channels = {
            'in_channels': 3,
            'out_channels': _COARSE_OUTPUT_CHANNELS[self.output],
            'vector_inputs': len(modes) if len(modes) > 1 else 0,
        }
        denoiser_channels = {
            'in_channels': 2 * self.out_channels,
            'out_channels': self.out_channels,
            'vector_inputs': _TIME_EMBEDDING_DIM,
        }
        self.coarse = MODELS.build(coarse | coarse_channels)
        self.denoiser = MODELS.build(denoiser | denoiser_channels)
        self.loss_pixel = MODELS.build(loss_pixel)
        self.loss_residual = MODELS.build(loss_residual)
        self.to(memory_format=torch.channels_last)

    def predict_coarse(self, images: Tensor, mode_one_hot: Tensor) -> Tensor:
        """Run the coarse predictor.

        Args:
            images: RGB in [0, 1], shape ``(N, 3, H, W)``.
            mode_one_hot: The mode of each image, shape ``(N, len(modes))``. One row broadcasts.

        Returns:
            The coarse prediction, shape ``(N, out_channels, H, W)``.
        """
        foreground = 1 - images
        outputs = self.coarse(3 * foreground, 4 * mode_one_hot).float()
        if self.output == 'change':
            # An offset and a gain. The gain can remove noise without predicting its values.
            return images + outputs[:, :3] + outputs[:, 3:] * foreground
        return (4 * outputs + 2).sigmoid() if self.output == 'background' else outputs

    def predict_residual(self, noisy: Tensor, coarse: Tensor, timesteps: Tensor) -> Tensor:
        """Run the denoiser.

        Args:
            noisy: The noisy residual, shape ``(N, out_channels, H, W)``.
            coarse: The coarse prediction, of the same shape.
            timesteps: Diffusion timesteps as floats, shape ``(N,)`` or ``(1,)``.

        Returns:
            The estimate of the noise-free residual, of the shape of ``noisy``.
        """
        frequency_count = _TIME_EMBEDDING_DIM // 2
        exponents = torch.arange(frequency_count, device=timesteps.device) / (frequency_count - 1)
        angles = timesteps[:, None] * 10000**-exponents
        time_embedding = torch.cat([angles.sin(), angles.cos()], 1)
        return self.denoiser(torch.cat([noisy, 6 * (1 - coarse)], 1), time_embedding).float()

    def _run_sampling_step(
        self, noisy: Tensor, coarse: Tensor, timestep: Tensor, weights: Tensor
    ) -> tuple[Tensor]:
        return (weights[0] * noisy + weights[1] * self.predict_residual(noisy, coarse, timestep),)

    @property
    @override
    def settings(self) -> dict[str, Any]:
        return {
            'modes': self.modes,
            'noise_std': self.noise_std,
            'max_residual': self.max_residual,
            'tile': self.tile,
            'stride': max(self.coarse.stride, self.denoiser.stride),
        }

    @override
    def get_export_specs(self) -> dict[str, ExportSpec]:
        image = (torch.ones(1, 3, 64, 64), (2, 3))
        prediction = (torch.ones(1, self.out_channels, 64, 64), (2, 3))
        mode_one_hot = (torch.ones(1, len(self.modes)), ())
        timestep = (torch.ones(1), ())
        weights = (torch.ones(2), ())
        return {
            'coarse': ExportSpec(
                lambda *inputs: (self.predict_coarse(*inputs),), [image, mode_one_hot]
            ),
            'step': ExportSpec(
                self._run_sampling_step, [prediction, prediction, timestep, weights]
            ),
        }

    def _encode_modes(self, samples: list[PairDataSample]) -> list[list[bool]]:
        """Return the one-hot mode of each sample."""
        for sample in samples:
            if sample.mode not in self.modes:
                raise LabelError(
                    f'{sample.img_path}: mode must be in model.modes={self.modes}, '
                    f'got {sample.mode!r}'
                )
        return [[sample.mode == mode for mode in self.modes] for sample in samples]

    def loss(self, images: Tensor, samples: list[PairDataSample]) -> dict[str, Tensor]:
        """Compute the losses of both stages.

        Args:
            images: RGB in [0, 1], shape ``(N, 3, H, W)``.
            samples: Each has a ``mode``, and a uint8 ``gt_img`` of shape ``(3, H, W)``.

        Returns:
            ``loss_pixel`` and ``loss_low`` of the coarse predictor, and ``loss_residual`` and
            ``loss_high`` of the refiner.

        Raises:
            LabelError: The mode of a sample is not in ``modes``.
        """
        targets = torch.stack([sample.gt_img[: self.out_channels] for sample in samples]) / 255
        coarse = self.predict_coarse(images, images.new_tensor(self._encode_modes(samples)))
        condition = coarse
        if blurred_count := int(self.blurred_target_ratio * len(images)):
            blurred_targets = _apply_random_blur(targets[:blurred_count])
            condition = torch.cat([blurred_targets, coarse[blurred_count:]])
        # Not detached, so that the refiner's loss also trains the coarse predictor.
        residual = targets - condition
        timesteps = torch.randint(NUM_TIMESTEPS, (len(images),), device=images.device)
        alphas = images.new_tensor(ALPHAS_CUMPROD)[timesteps, None, None, None]
        noisy = alphas.sqrt() * residual + (1 - alphas).sqrt() * torch.randn_like(residual)
        pred_residual = self.predict_residual(noisy, condition.detach(), timesteps.float())
        low_weight, high_weight = self.frequency_weights
        return {
            'loss_pixel': self.loss_pixel(coarse, targets),
            'loss_low': low_weight * apply_low_pass(coarse - targets).square().mean(),
            'loss_residual': self.loss_residual(pred_residual, residual),
            'loss_high': high_weight * apply_high_pass(pred_residual - residual).square().mean(),
        }

    @override
    def forward(self, inputs: list[Tensor], data_samples: Any = None, mode: str = 'tensor') -> Any:
        """``inputs`` are uint8 RGB of shape ``(3, H, W)``. Only ``predict`` accepts mixed sizes."""
        if mode == 'predict':
            for image, sample in zip(inputs, data_samples, strict=True):
                page = image.permute(1, 2, 0).contiguous().cpu().numpy()
                (sample.pred_img,) = restore_pages(self, [page], sample.mode, self.steps)
            return data_samples
        images = torch.stack(inputs) / 255
        if mode == 'loss':
            return self.loss(images, data_samples)
        stride = self.coarse.stride
        height, width = images.shape[2:]
        images = F.pad(images, (0, -width % stride, 0, -height % stride), value=1)
        return (self.predict_coarse(images, images.new_ones(1, len(self.modes))),)
