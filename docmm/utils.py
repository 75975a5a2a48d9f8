"""The entry point that ``mmengine.hub.get_model`` requires of each package."""

import mmengine.registry

import docmm.registry  # noqa: F401


def register_all_modules(init_default_scope: bool = True) -> None:
    """Make docmm's registries available. Each imports its modules on the first lookup.

    Args:
        init_default_scope: Also make ``docmm`` the default scope.
    """
    if init_default_scope:
        mmengine.registry.init_default_scope('docmm')
