"""mmengine has no migration of checkpoints, so those of format 1 are upgraded as they load."""

from typing import Any

from docmm.weights.migrations import upgrade_format_1

_UPGRADED_KEYS = ('state_dict', 'ema_state_dict', 'optimizer')


def apply_patch() -> None:
    """Upgrade the tensor names and optimizer state of every checkpoint that mmengine loads."""
    from mmengine.runner import CheckpointLoader

    load_stored_checkpoint = CheckpointLoader.load_checkpoint

    def load_checkpoint(*args: Any, **kwargs: Any) -> Any:
        checkpoint = load_stored_checkpoint(*args, **kwargs)
        if isinstance(checkpoint, dict):
            entries = checkpoint if 'state_dict' in checkpoint else {'state_dict': checkpoint}
            upgrade_format_1(
                {key: entries[key] for key in _UPGRADED_KEYS if isinstance(entries.get(key), dict)}
            )
        return checkpoint

    CheckpointLoader.load_checkpoint = staticmethod(load_checkpoint)
