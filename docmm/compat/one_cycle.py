"""mmengine's one-cycle schedulers save a bound method, which a restricted unpickler rejects."""

from typing import Any


def apply_patch() -> None:
    """Omit ``anneal_func`` from the saved state. The config determines it."""
    from mmengine.optim.scheduler import OneCycleParamScheduler

    upstream_state_dict = OneCycleParamScheduler.state_dict

    def state_dict(self: Any) -> dict[str, Any]:
        state = upstream_state_dict(self)
        return {key: value for key, value in state.items() if key != 'anneal_func'}

    OneCycleParamScheduler.state_dict = state_dict
