"""mmengine writes each checkpoint, and the ``last_checkpoint`` file, in place.

A killed process or a full disk would leave a truncated file, so both writes are made atomic.
mmengine also deletes the oldest checkpoint before it writes a new one, so at least two are kept.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from docmm.io.files import create_atomically


@contextmanager
def _open_atomically(path: str, mode: str) -> Iterator[IO]:
    with create_atomically(Path(path)) as temporary_path, temporary_path.open(mode) as stream:
        yield stream


def apply_patch() -> None:
    """Make local checkpoint writes atomic, and raise ``max_keep_ckpts=1`` to 2."""
    from mmengine.hooks import checkpoint_hook
    from mmengine.runner import runner

    upstream_save = runner.save_checkpoint
    upstream_init = checkpoint_hook.CheckpointHook.__init__

    def save_checkpoint(checkpoint: dict, filename: str, *args: Any, **kwargs: Any) -> None:
        if '://' in filename:  # Uploads to object storage are already atomic.
            return upstream_save(checkpoint, filename, *args, **kwargs)
        with create_atomically(Path(filename)) as temporary_path:
            upstream_save(checkpoint, str(temporary_path), *args, **kwargs)

    def init_hook(hook: Any, *args: Any, **kwargs: Any) -> None:
        upstream_init(hook, *args, **kwargs)
        if hook.max_keep_ckpts == 1:
            hook.max_keep_ckpts = 2

    checkpoint_hook.CheckpointHook.__init__ = init_hook
    runner.save_checkpoint = save_checkpoint
    checkpoint_hook.open = _open_atomically  # That module opens only `last_checkpoint`.
