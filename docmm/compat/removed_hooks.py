"""``default_hooks.NAME = None`` removes one of mmengine's six hooks, but crashes for any other."""

from typing import Any

_BUILTIN_HOOK_NAMES = (
    'runtime_info',
    'timer',
    'sampler_seed',
    'logger',
    'param_scheduler',
    'checkpoint',
)


def apply_patch() -> None:
    """Drop the other hooks that are set to None before the runner registers them."""
    from mmengine.runner import Runner

    upstream_register = Runner.register_default_hooks

    def register_default_hooks(self: Any, hooks: dict | None = None) -> None:
        remaining_hooks = {
            name: hook
            for name, hook in (hooks or {}).items()
            if hook or name in _BUILTIN_HOOK_NAMES
        }
        upstream_register(self, remaining_hooks)

    Runner.register_default_hooks = register_default_hooks
