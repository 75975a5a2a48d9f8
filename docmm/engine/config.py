"""Config loading."""

from pathlib import Path
from typing import Any

from mmengine.config import Config

from docmm.errors import NotFoundError


def load_config(path: str | Path, overrides: dict[str, Any] | None = None) -> Config:
    """Read a config file.

    Args:
        path: A file, or a config of an installed package, such as ``docmm::table/lgpma/NAME.py``.
        overrides: Values to merge into the config, by dotted key.

    Returns:
        The config, with its bases resolved.

    Raises:
        NotFoundError: The file does not exist.
    """
    resolved_path, _ = Config._get_cfg_path(str(path), '')
    if not Path(resolved_path).is_file():
        raise NotFoundError(f'{path}: no such config file')
    cfg = Config.fromfile(resolved_path)
    cfg.merge_from_dict(overrides or {})
    return cfg
