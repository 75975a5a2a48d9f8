"""Validates the configs stored with weights, so that building from one runs no arbitrary code."""

import re
from typing import Any

from docmm.errors import ModelError

_CLASS_NAME_PATTERN = r'((docmm|mmdet|mmocr|mmengine)\.)?[A-Z]\w*'
# By key pattern: the pattern that the value must match. mmengine imports a dotted `type` that is in
# no registry, and mmcv evaluates the `type` of an NMS. Some classes use another option as a `type`.
_VALUE_PATTERNS = {
    'type|resize_type': f'{_CLASS_NAME_PATTERN}|nms|soft_nms',
    '.+type': rf'{_CLASS_NAME_PATTERN}|\w+',
    '_scope_': 'docmm|mmdet|mmocr|mmengine',
}
# The options whose value a class of mmocr, mmdet or timm evaluates, executes or unpickles.
_UNSAFE_KEYS = {'condition', 'warp_mode', 'teacher_config', 'checkpoint_path'}


def _validate_options(options: dict) -> None:
    if unsafe_keys := _UNSAFE_KEYS & options.keys():
        raise ModelError(f'the model config has the option {min(unsafe_keys)}, which can run code')
    for key, value in options.items():
        for key_pattern, value_pattern in _VALUE_PATTERNS.items():
            if re.fullmatch(key_pattern, str(key)) and not re.fullmatch(value_pattern, str(value)):
                raise ModelError(f'the model config has {key}={value!r}, not a registered name')


def sanitize_config(config: Any) -> Any:
    """Validate a config, and remove the entries that only training reads.

    Args:
        config: Nested dicts, lists, tuples and scalars.

    Returns:
        A copy with built-in dicts, in which ``init_cfg`` is removed and ``train_cfg`` is None.

    Raises:
        ModelError: A type is not the name of a registered class, or an option can run code.
    """
    if isinstance(config, list | tuple):
        return type(config)(map(sanitize_config, config))
    if not isinstance(config, dict):
        return config
    _validate_options(config)
    return {
        key: None if key == 'train_cfg' else sanitize_config(value)
        for key, value in config.items()
        if key != 'init_cfg'
    }
