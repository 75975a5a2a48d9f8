"""The registered transforms of the data pipelines."""

from .enhance import LoadPair, PackPairInputs, RandomDegradation, RandomPairCrop
from .extraction import (
    BlankPage,
    NormalizeDocument,
    PackDocumentInputs,
    RandomStrip,
    RandomTextLineDrop,
)
from .formula import (
    DistortFormula,
    LoadLatex,
    NormalizeFormula,
    PackFormulaInputs,
    RandomHandwritingDistortion,
)
from .loading import LoadImage
from .spotting import PackWordInputs, RandomWordCrop
from .table import Degrade, LoadTable, NormalizeTable, PackTableInputs, RandomMargins, ResizeTable
from .table_detection import PackPageInputs

__all__ = [
    'BlankPage',
    'Degrade',
    'DistortFormula',
    'LoadImage',
    'LoadLatex',
    'LoadPair',
    'LoadTable',
    'NormalizeDocument',
    'NormalizeFormula',
    'NormalizeTable',
    'PackDocumentInputs',
    'PackFormulaInputs',
    'PackPageInputs',
    'PackPairInputs',
    'PackTableInputs',
    'PackWordInputs',
    'RandomDegradation',
    'RandomHandwritingDistortion',
    'RandomMargins',
    'RandomPairCrop',
    'RandomStrip',
    'RandomTextLineDrop',
    'RandomWordCrop',
    'ResizeTable',
]
