"""A runner dumps its resolved config to the work directory, under the config's file name.

That would overwrite the config, or a base config of the same name, if it is in that directory.
"""

from pathlib import Path
from typing import Any


def _is_dump_path_a_source(cfg: Any, work_directory: str) -> bool:
    if not cfg.filename:
        return False
    dump_path = Path(work_directory, Path(cfg.filename).name)
    # `cfg.text` has the path of each source file on a separate line.
    lines = [cfg.filename, *cfg.text.splitlines()]
    source_paths = (Path(line) for line in lines if line.endswith(dump_path.name))
    return any(path.resolve() == dump_path.resolve() for path in source_paths)


def apply_patch() -> None:
    """Make ``Runner.dump_config`` skip a dump that would overwrite a source of the config."""
    from mmengine.runner import Runner

    upstream_dump = Runner.dump_config

    def dump_config(self: Any) -> None:
        if not _is_dump_path_a_source(self.cfg, self.work_dir):
            upstream_dump(self)

    Runner.dump_config = dump_config
