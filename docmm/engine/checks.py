"""Hooks that stop a run whose weights or labels are invalid."""

from collections import Counter
from itertools import islice
from typing import Any, override

from mmengine.dist import all_gather_object, get_rank, get_world_size
from mmengine.hooks import Hook
from mmengine.model import BaseTTAModel, is_model_wrapper
from mmengine.runner import Runner
from torch import nn

from docmm.datasets.dataset import get_leaf_datasets
from docmm.errors import LabelError, ModelError, OptionError
from docmm.models.state_dict import find_weight_mismatches, format_weight_mismatches
from docmm.registry import HOOKS


def unwrap_model(model: nn.Module) -> nn.Module:
    """Remove the distributed and test-time augmentation wrappers.

    Args:
        model: A runner's model.

    Returns:
        The innermost model.
    """
    unwrapped: Any = model
    while is_model_wrapper(unwrapped) or isinstance(unwrapped, BaseTTAModel):
        unwrapped = unwrapped.module
    return unwrapped


@HOOKS.register_module()
class WeightsCheckHook(Hook):
    """Raises ``ModelError`` if a checkpoint does not match the model, which mmengine only logs.

    Testing and resuming require every tensor to match. Fine-tuning requires at least one weight
    matrix or kernel, and mmengine logs the others.
    """

    def __init__(self) -> None:
        self.mismatched_names: list[str] = []

    @override
    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        model = unwrap_model(runner.model)
        state_dict = checkpoint.get('state_dict', checkpoint)
        self.mismatched_names = find_weight_mismatches(model, state_dict)
        # Vectors do not count, since a bias of another model can match by coincidence.
        matrix_names = {name for name, tensor in model.state_dict().items() if tensor.ndim > 1}
        if matrix_names <= set(self.mismatched_names):
            raise ModelError('no weight of the checkpoint matches the model of this config')
        if runner._resume:
            # The scripts of other OpenMMLab packages resume from `load_from`.
            if 'message_hub' not in checkpoint:
                raise OptionError(
                    f'cannot resume from load_from={runner._load_from}, which has no training '
                    'state; set load_from=None to resume from the last checkpoint'
                )
            self._require_full_match()

    @override
    def before_test(self, runner: Runner) -> None:
        self._require_full_match()

    def _require_full_match(self) -> None:
        if self.mismatched_names:
            details = format_weight_mismatches(self.mismatched_names)
            raise ModelError(f'the checkpoint does not match the model of this config: {details}')


def _count_label_tokens(dataset: Any) -> Counter[str]:
    """Count the tokens in the labels. Each process reads one shard, and gets the total."""
    token_counts: Counter[str] = Counter()
    for leaf_dataset in get_leaf_datasets(dataset):
        transforms = leaf_dataset.pipeline.transforms
        (tokenizer,) = (step for step in transforms if hasattr(step, 'tokenize_label'))
        indices = leaf_dataset.iter_checked_indices()
        for index in islice(indices, get_rank(), None, get_world_size()):
            label = leaf_dataset.get_data_info(index)['label']
            token_counts.update(tokenizer.tokenize_label(label))
    return sum(all_gather_object(token_counts), Counter())


@HOOKS.register_module()
class VocabularyCheckHook(Hook):
    """Before training, finds the out-of-vocabulary tokens in the labels.

    Args:
        strict: Raise ``LabelError`` if there are any. Otherwise they are logged, and trained as
            the unknown token.
    """

    def __init__(self, strict: bool = True) -> None:
        self.strict = strict

    @override
    def before_train(self, runner: Runner) -> None:
        if runner.iter:  # A resumed run was checked when it first started.
            return
        modules: Any = unwrap_model(runner.model).modules()
        (encoder_decoder,) = (module for module in modules if hasattr(module, 'vocabulary'))
        token_counts = _count_label_tokens(runner.train_dataloader.dataset)
        unknown_counts = {
            token: count
            for token, count in token_counts.most_common()
            if token not in encoder_decoder.vocabulary.ids
        }
        if not unknown_counts:
            return
        details = ', '.join(
            f'{token.strip() or repr(token)} ({count:,} times)'
            for token, count in unknown_counts.items()
        )
        message = f"the labels have tokens that are not in the model's vocabulary: {details}"
        if self.strict:
            hint = encoder_decoder.format_vocabulary_hint(unknown_counts, token_counts)
            raise LabelError(f'{message}. Add them {hint}')
        runner.logger.warning(message)


@HOOKS.register_module()
class FullLabelsCheckHook(Hook):
    """Raises ``LabelError`` if every training image of a spotter is partially labeled.

    Such images do not train the detection heads, so the backbone would drift away from them.
    """

    @override
    def before_train(self, runner: Runner) -> None:
        labels = (
            dataset.get_data_info(index)['label']
            for dataset in get_leaf_datasets(runner.train_dataloader.dataset)
            for index in dataset.iter_checked_indices()
        )
        if all(label['partial'] for label in labels):
            raise LabelError(
                'every record is partially labeled; add a fully labeled store to ann_file, '
                'such as one from `docmm data synth word-pages`'
            )
