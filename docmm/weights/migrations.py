"""Upgrades of stored names to the current weights format.

Format 2 renamed registered types, config keys, settings, card fields and tensors, and added keys
for behavior that format 1 left implicit. It changed no value, and not the order of parameters, by
which an optimizer's state is matched.
"""

import copy
import re
from collections.abc import Mapping, MutableMapping
from typing import Any

_TYPE_NAMES = {
    'ChangeHand': 'RandomHandwritingDistortion',
    'DamagePage': 'RandomDegradation',
    'DropRows': 'RandomTextLineDrop',
    'InkLoss': 'BCEDiceLoss',
    'WordNet': 'TextConvBackbone',
}
_LSTM_KEYS = {
    'attention': 'attention_dim',
    'embedding': 'embedding_dim',
    'hidden': 'hidden_size',
    'output': 'output_size',
}
_TRANSFORMER_KEYS = {'heads': 'num_heads', 'hidden': 'hidden_size', 'layers': 'num_layers'}
# By the type's name in format 1.
_CONFIG_KEYS = {
    'AttentionLSTM': _LSTM_KEYS,
    'ConvEncoder': {'longest_period': 'max_period'},
    'DamagePage': {'spare': 'identity_probability'},
    'DocDiff': {
        'largest_change': 'max_residual',
        'noise': 'noise_std',
        'soft_share': 'blurred_target_ratio',
    },
    'DocDiffUNet': {'vector_width': 'condition_dim'},
    'DropRows': {'share': 'drop_probability_range'},
    'LoadImage': {'grey': 'to_grayscale'},
    'LoadLatex': {'published': 'use_reference_tokens', 'spell_functions': 'expand_operator_names'},
    'NormalizeDocument': {'damaged': 'degradation_probability'},
    'QueryDecoder': _TRANSFORMER_KEYS
    | {'context': 'context_dilations', 'learned': 'num_learned_queries'},
    'RandomWordCrop': {
        'damaged': 'degradation_probability',
        'inverted': 'inversion_probability',
        'turned': 'rotation_probability',
    },
    'RelativeLSTM': _LSTM_KEYS,
    'ResizeTable': {'least_bounds': 'min_bounds'},
    'SeRum': {
        'ink': 'foreground_value',
        'least_tokens': 'min_token_count',
        'paper': 'background_value',
    },
    'TextDecoder': _TRANSFORMER_KEYS,
    'TokenMerge': {'attention': 'attention_dim'},
}
_DETECTOR_CLASSES = {'class_names': ['table', 'table rotated']}
# The keys that format 2 added, by type name, with the values that reproduce format 1.
_ADDED_CONFIG_VALUES: dict[str, dict[str, Any]] = {
    'LGPMA': {'postprocessor': 'lgpma', 'use_winograd': True},
    'PackPageInputs': _DETECTOR_CLASSES,
    'SplitMerge': {'postprocessor': 'split-merge'},
    'TableDetector': _DETECTOR_CLASSES,
}
_SETTING_KEYS = {
    'follows': 'use_attention_prior',
    'largest_change': 'max_residual',
    'least_box_score': 'box_score_threshold',
    'least_score': 'score_threshold',
    'least_text_score': 'text_score_threshold',
    'least_tokens': 'min_token_count',
    'most_cells': 'max_cell_count',
    'most_proposals': 'max_proposal_count',
    'noise': 'noise_std',
    'step': 'pad_size_divisor',
}
_CARD_KEYS = {'figures': 'metrics', 'not_for': 'limitations', 'terms': 'license'}
_OPTIMIZER_STATE_KEYS = {'mean': 'exp_avg', 'square': 'exp_avg_sq'}
# A checkpoint records neither a format nor a model type. So each entry has a pattern for a tensor
# that identifies a docmm module, a pattern for the parent of the renamed attributes, and the names.
_TENSOR_NAMES = [
    (r'\bcolumns\.second\.', r'\.(rows|columns)\.', {'first': 'fc1', 'second': 'fc2'}),
    (
        r'\bglobal_head\.wide_first\.',
        r'\bglobal_head\.',
        {'first': 'conv1', 'second': 'conv2', 'wide_first': 'wide_conv1'},
    ),
    (
        r'\bdenoiser\.vector\.',
        r'\b(coarse|denoiser)\.((down|middle|up)(\.\d+)+\.)?',
        {
            'first': 'conv1',
            'grow': 'upsample',
            'second': 'conv2',
            'shrink': 'downsample',
            'vector': 'condition_embedding',
        },
    ),
    (r'\bdecoder\.state_gates\.', r'\bdecoder\.', {'covered': 'coverage_projection'}),
    (
        r'decoder\.layers\.0\.own_query\.',
        r'decoder\.layers\.\d+\.',
        {
            'own': 'self_attn_kv',
            'own_output': 'self_attn_output',
            'own_query': 'self_attn_query',
            'page': 'cross_attn_kv',
        },
    ),
    (r'\bquery_decoder\.learned$', r'\bquery_decoder\.', {'places': 'position_embedding'}),
    (r'\bquery_decoder\.learned$', r'^(module\.)?', {'placed': 'localized_ratio_ema'}),
]


def _rename_keys(values: Mapping[str, Any], new_keys: Mapping[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in values.items()}


def _upgrade_config(config: Any) -> Any:
    if isinstance(config, list):
        return [_upgrade_config(item) for item in config]
    if not isinstance(config, dict):
        return config
    config = {key: _upgrade_config(value) for key, value in config.items()}
    type_name = str(config.get('type')).removeprefix('docmm.')
    if type_name in _TYPE_NAMES:
        config['type'] = f'docmm.{_TYPE_NAMES[type_name]}'
    added_values = copy.deepcopy(_ADDED_CONFIG_VALUES.get(type_name, {}))
    return added_values | _rename_keys(config, _CONFIG_KEYS.get(type_name, {}))


def _upgrade_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    # Settings do not record the model type, but graphs and keys identify the models of format 1.
    added_values: dict[str, Any] = {}
    if settings.get('graphs') == ['split', 'merge']:
        added_values = {'postprocessor': 'split-merge', 'requires_words': False}
    elif settings.get('graphs') == ['detect'] and 'recovery' in settings:
        added_values = {'postprocessor': 'lgpma', 'requires_words': False}
    elif settings.get('graphs') == ['detect']:
        added_values = copy.deepcopy(_DETECTOR_CLASSES)
    return added_values | _rename_keys(settings, _SETTING_KEYS)


def _upgrade_tensor_names(tensors: MutableMapping[str, Any]) -> None:
    old_names = [name for name in tensors if isinstance(name, str)]
    replacements = [
        (rf'({parent}){old_attribute}(?=\.|$)', rf'\g<1>{new_attribute}')
        for signature, parent, attributes in _TENSOR_NAMES
        if any(re.search(signature, name) for name in old_names)
        for old_attribute, new_attribute in attributes.items()
    ]
    for old_name in old_names:
        new_name = old_name
        for pattern, replacement in replacements:
            new_name = re.sub(pattern, replacement, new_name)
        tensors[new_name] = tensors.pop(old_name)


def _upgrade_muon_state(optimizer: Any) -> None:
    """Upgrade an optimizer's state dict, or a dict of several. Any other value is ignored."""
    if not isinstance(optimizer, dict):
        return
    if not isinstance(states := optimizer.get('state'), dict):
        for value in optimizer.values():
            _upgrade_muon_state(value)
        return
    for index, state in states.items():
        if isinstance(state, dict) and state.keys() <= {'step', *_OPTIMIZER_STATE_KEYS}:
            states[index] = _rename_keys(state, _OPTIMIZER_STATE_KEYS)


def upgrade_format_1(stored: MutableMapping[str, Any]) -> None:
    """Replace the names of format 1 with those of format 2 and add the missing keys, in place.

    Existing entries of format 2 are unchanged, so the call is safe on a checkpoint, which does not
    record its format.

    Args:
        stored: A header (``model``, ``pipeline`` and ``card``), a checkpoint (``state_dict``,
            ``ema_state_dict`` and ``optimizer``), or the ``settings`` of an ONNX export. Every
            entry is optional.
    """
    for key in stored.keys() & {'model', 'pipeline'}:
        stored[key] = _upgrade_config(stored[key])
    if 'card' in stored:
        stored['card'] = _rename_keys(stored['card'], _CARD_KEYS)
    if 'settings' in stored:
        stored['settings'] = _upgrade_settings(stored['settings'])
    for key in stored.keys() & {'state_dict', 'ema_state_dict'}:
        _upgrade_tensor_names(stored[key])
    _upgrade_muon_state(stored.get('optimizer'))
