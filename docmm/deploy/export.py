"""Exports a checkpoint and its config as self-contained weights, and loads those as a model."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import torch
import yaml
from mmengine.config import Config, ConfigDict
from mmengine.dataset import Compose
from mmengine.model import BaseModel
from mmengine.registry import DefaultScope
from mmengine.runner import CheckpointLoader

from docmm.errors import DecodeError, ModelError, OptionError, OutputExistsError
from docmm.io.files import create_atomically
from docmm.models.exportable import ExportableModel
from docmm.models.state_dict import find_weight_mismatches, format_weight_mismatches
from docmm.registry import MODELS
from docmm.weights.format import FORMAT_VERSION, HEADER_FILE_NAME, read_weights, write_weights
from docmm.weights.plain_config import sanitize_config

from .onnx_export import export_onnx_archive

_HEADER_SETTING_KEYS = ('postprocessor', 'class_names')


def _build_model(config: dict, state_dict: dict[str, Any], weights_path: str | Path) -> BaseModel:
    with DefaultScope.overwrite_default_scope('docmm'):
        model = MODELS.build(ConfigDict(config))
    if mismatched_names := find_weight_mismatches(model, state_dict):
        details = format_weight_mismatches(mismatched_names)
        raise ModelError(f'{weights_path} does not match the model: {details}')
    state_dict = {name.removeprefix('module.'): tensor for name, tensor in state_dict.items()}
    model.load_state_dict(state_dict, strict=False)
    return model.eval()


def _read_card(path: Path) -> dict[str, str]:
    try:
        return {str(key): str(text) for key, text in yaml.safe_load(path.read_bytes()).items()}
    except (yaml.YAMLError, AttributeError):
        raise DecodeError(f'{path}: expected a YAML mapping of the form `field: text`') from None


def _inline_dictionaries(config: Any, vocabulary: list[str]) -> None:
    """Replace each ``dictionary`` path in a model config with ``vocabulary``, in place.

    The dictionary file does not exist on the machines that load the exported weights.
    """
    if isinstance(config, dict):
        if isinstance(config.get('dictionary'), str):
            config['dictionary'] = vocabulary
        config = list(config.values())
    if isinstance(config, list | tuple):
        for child in config:
            _inline_dictionaries(child, vocabulary)


def _load_model_and_header(
    cfg: Config, checkpoint_path: str, card_path: Path | None
) -> tuple[BaseModel, dict[str, Any]]:
    dataset = cfg.test_dataloader.dataset
    while 'pipeline' not in dataset:  # It is a wrapper, such as ConcatDataset.
        dataset = dataset.get('dataset') or dataset.datasets[0]
    header = {
        'task': dataset.get('task'),
        'model': sanitize_config(cfg.model),
        'pipeline': sanitize_config(dataset.pipeline),
        'card': _read_card(card_path) if card_path else {},
    }
    checkpoint = CheckpointLoader.load_checkpoint(checkpoint_path, 'cpu')
    model = _build_model(header['model'], checkpoint.get('state_dict', checkpoint), checkpoint_path)
    settings = getattr(model, 'settings', {})
    # Inference reads these from the header, so it must have them where the config has a default.
    header['model'] |= {key: settings[key] for key in _HEADER_SETTING_KEYS if key in settings}
    header['vocabulary'] = settings.get('vocabulary')
    if header['vocabulary']:
        _inline_dictionaries(header['model'], header['vocabulary'])
    return model, header


def export_weights(
    cfg: Config, checkpoint_path: str, output_path: Path, card_path: Path | None = None
) -> None:
    """Export a model and its test pipeline as one safetensors file.

    Args:
        cfg: The config of the model.
        checkpoint_path: A checkpoint, exported weights, or ``docmm://NAME``.
        output_path: The ``.safetensors`` file to write.
        card_path: A YAML model card to store in the header.

    Raises:
        OptionError: ``output_path`` has another suffix.
        OutputExistsError: ``output_path`` is the checkpoint.
        ModelError: The checkpoint does not match the model, or is not finite.
    """
    if output_path.suffix != '.safetensors':
        raise OptionError(f'the output path must end in .safetensors, got {output_path}', 'out')
    if output_path.resolve() == Path(checkpoint_path).resolve():
        raise OutputExistsError(f'{output_path}: the output would overwrite the checkpoint', 'out')
    model, header = _load_model_and_header(cfg, checkpoint_path, card_path)
    arrays = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    write_weights(output_path, arrays, header)


def export_onnx(
    cfg: Config, checkpoint_path: str, output_directory: Path, card_path: Path | None = None
) -> None:
    """Export a model as a directory of ONNX graphs, with their settings and the header.

    Args:
        cfg: The config of the model.
        checkpoint_path: A checkpoint, exported weights, or ``docmm://NAME``.
        output_directory: The directory to create.
        card_path: A YAML model card to store in the header.

    Raises:
        OutputExistsError: ``output_directory`` exists.
        ModelError: The checkpoint does not match the model, or the model has no ONNX export.
    """
    if output_directory.exists():
        raise OutputExistsError(f'{output_directory}: the output directory already exists', 'out')
    model, header = _load_model_and_header(cfg, checkpoint_path, card_path)
    if not isinstance(model, ExportableModel):
        raise ModelError(
            f'{type(model).__name__} does not support ONNX; export it as safetensors', 'format'
        )
    with (
        create_atomically(output_directory) as temporary_directory,
        zipfile.ZipFile(io.BytesIO(export_onnx_archive(model))) as archive,
    ):
        archive.extractall(temporary_directory)
        (temporary_directory / HEADER_FILE_NAME).write_text(
            json.dumps({'version': FORMAT_VERSION, **header})
        )


def load_exported_model(path: Path) -> tuple[BaseModel, Compose]:
    """Build the torch model of a weights file.

    Args:
        path: A file that :func:`export_weights` wrote.

    Returns:
        The model, on the CPU and in evaluation mode, and its test pipeline.

    Raises:
        ModelError: The stored config could run code, or does not match the stored tensors.
    """
    arrays, header = read_weights(path)
    state_dict = {name: torch.from_numpy(array) for name, array in arrays.items()}
    model = _build_model(sanitize_config(header['model']), state_dict, path)
    with DefaultScope.overwrite_default_scope('docmm'):
        return model, Compose(sanitize_config(header['pipeline']))
