"""The encoder-decoder model for formula recognition."""

from collections.abc import Collection, Sequence
from typing import Any, override

import torch
from mmengine.model import stack_batch
from mmengine.structures import LabelData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from docmm.models.backbones.conv_encoder import make_valid_mask
from docmm.models.exportable import ExportableModel, ExportSpec
from docmm.models.task_modules.vocabulary import EncoderDecoderBase, Vocabulary
from docmm.processing.formula.predictor import INPUT_SCALE, FormulaPredictor
from docmm.registry import MODELS
from docmm.runtime.beam_search import END


@MODELS.register_module()
class FormulaRecognizer(EncoderDecoderBase, ExportableModel):
    """Recognizes the LaTeX tokens of a formula image.

    Args:
        encoder: The config of the image encoder.
        decoder: The config of the attention decoder.
        symbols: The vocabulary, as whitespace-separated tokens.
        extra_symbols: Additional tokens, for fine-tuning.
        beam: The beam size in validation and testing.
        max_length: The maximum number of decoded tokens.
        data_preprocessor: mmengine's data preprocessor config.
        init_cfg: mmengine's initialization config.
    """

    def __init__(
        self,
        encoder: dict,
        decoder: dict,
        symbols: str,
        extra_symbols: Sequence[str] = (),
        beam: int = 5,
        max_length: int = 500,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        self.build_encoder_decoder(Vocabulary([*symbols.split(), *extra_symbols]), encoder, decoder)
        self.extra_symbols = extra_symbols
        self.beam_size = beam
        self.max_length = max_length
        self.predictor = FormulaPredictor(self)

    @override
    def format_vocabulary_hint(
        self, unknown_tokens: Collection[str], label_tokens: Collection[str]
    ) -> str:
        return f'with model = dict(extra_symbols={[*self.extra_symbols, *unknown_tokens]})'

    def _encode_image(self, image: Tensor) -> tuple[Tensor, ...]:
        """Map a ``(1, 1, height, width)`` image to the unbatched state, keys and values."""
        features = self.encoder(image)[0].float()
        outputs = self.decoder.prepare_memory(features, torch.ones_like(features[..., :1]))
        return tuple(output[0] for output in outputs)

    @override
    def get_export_specs(self) -> dict[str, ExportSpec]:
        return {
            'encode': ExportSpec(self._encode_image, [(torch.ones(1, 1, 37, 45), (2, 3))]),
            'step': self.decoder.get_step_export_spec(),
        }

    @override
    def forward(self, inputs: list[Tensor], data_samples: Any = None, mode: str = 'tensor') -> Any:
        """Run the model on a batch.

        Args:
            inputs: Normalized images with a background of 0, uint8 of shape ``(1, height, width)``.
            data_samples: mmocr's ``TextRecogDataSample``, whose texts are space-separated tokens.
            mode: ``'loss'``, ``'predict'`` or ``'tensor'``.

        Returns:
            By ``mode``: a dict of losses, ``data_samples`` with ``pred_text`` set, or a tuple of
            the padded features, shape ``(batch, rows, columns, channels)``.
        """
        if mode == 'predict':
            images = [image[0].cpu().numpy() for image in inputs]
            predictions = self.predictor.predict(images, self.beam_size)
            for sample, (best, *_) in zip(data_samples, predictions, strict=True):
                sample.pred_text = LabelData(item=' '.join(best.tokens), score=best.token_scores)
            return data_samples
        image_sizes = torch.tensor([image.shape[1:] for image in inputs], device=inputs[0].device)
        features, feature_sizes = self.encoder(
            stack_batch(inputs) * float(INPUT_SCALE), image_sizes
        )
        if mode == 'tensor':
            return (features,)
        sequences = [
            torch.tensor([*self.vocabulary.encode(sample.gt_text.item.split()), END])
            for sample in data_samples
        ]
        targets = pad_sequence(sequences, batch_first=True, padding_value=-1).to(features.device)
        valid_mask = make_valid_mask(feature_sizes, features.shape[1:3])
        logits = self.decoder(features, valid_mask, targets.clamp(min=0))
        return {
            'loss_ce': self.vocabulary.compute_loss(logits.flatten(0, 1), targets.flatten(), False)
        }
