"""matplotlib parses text between two ``$`` signs as math, so prices can crash the visualizer."""

import functools
from typing import Any


def apply_patch() -> None:
    """Disable math parsing in ``Visualizer.draw_texts``."""
    from mmengine.visualization import Visualizer

    upstream_draw = Visualizer.draw_texts

    @functools.wraps(upstream_draw)
    def draw_texts(*args: Any, **kwargs: Any) -> Any:
        import matplotlib

        with matplotlib.rc_context({'text.parse_math': False}):
            return upstream_draw(*args, **kwargs)

    Visualizer.draw_texts = draw_texts
