"""Compatibility patches that let the last OpenMMLab releases run on current libraries.

Each module fixes one incompatibility, and does nothing where it is absent. No other part of docmm
patches another package.
"""

from ._import_hook import patch_after_import, patch_during_import

# The upstream module whose import triggers a patch, and the module whose `apply_patch` applies it.
_PATCHES = (
    ('mmcv', 'mmcv_ext'),
    ('mmcv.utils.ext_loader', 'find_loader'),
    ('mmengine', 'package_lookup'),
    ('mmengine', 'docmm_scheme'),
    ('mmengine.utils.dl_utils.misc', 'find_loader'),
    ('mmengine.infer', 'stored_configs'),
    ('mmengine.optim', 'one_cycle'),
    ('mmengine.runner', 'safe_checkpoints'),
    ('mmengine.runner', 'atomic_checkpoints'),
    ('mmengine.runner', 'checkpoint_upgrade'),
    ('mmengine.runner', 'weights_scheme'),
    ('mmengine.runner', 'cpu_launcher'),
    ('mmengine.runner', 'config_dump'),
    ('mmengine.runner', 'removed_hooks'),
    ('mmengine.runner', 'forkserver_preload'),
    ('mmengine.visualization', 'math_text'),
    ('mmdet.models.losses', 'focal_loss'),
    ('mmocr', 'numpy_names'),
    ('mmocr.datasets', 'lmdb_handles'),
)


def install_patches() -> None:
    """Apply each patch now if its upstream module is loaded, and otherwise on its import."""
    for upstream_name in ('mmdet', 'mmocr'):
        patch_during_import(upstream_name, f'{__name__}.version_checks')
    for upstream_name, patch_name in _PATCHES:
        patch_after_import(upstream_name, f'{__name__}.{patch_name}')
