"""One inferencer for each task. Each is imported when first used, so a command starts sooner."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    'EnhanceInferencer',
    'ExtractInferencer',
    'FormulaInferencer',
    'SpotInferencer',
    'TableInferencer',
]
_MODULE_NAMES = {
    'EnhanceInferencer': '.enhance',
    'ExtractInferencer': '.extraction',
    'FormulaInferencer': '.formula',
    'SpotInferencer': '.spotting',
    'TableInferencer': '.table',
}

if TYPE_CHECKING:
    from .enhance import EnhanceInferencer
    from .extraction import ExtractInferencer
    from .formula import FormulaInferencer
    from .spotting import SpotInferencer
    from .table import TableInferencer
else:

    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
        return getattr(import_module(_MODULE_NAMES[name], __name__), name)
