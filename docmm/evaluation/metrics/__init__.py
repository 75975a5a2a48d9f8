"""The registered metrics, one module for each task."""

from .enhance import EnhanceMetric
from .extraction import ExtractionMetric
from .formula import FormulaMetric
from .spotting import SpottingMetric
from .table import TableMetric
from .table_detection import TableDetectionMetric

__all__ = [
    'EnhanceMetric',
    'ExtractionMetric',
    'FormulaMetric',
    'SpottingMetric',
    'TableDetectionMetric',
    'TableMetric',
]
