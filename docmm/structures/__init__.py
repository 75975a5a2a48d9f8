"""Result and label types. ``data_sample`` imports torch, so it is not imported here."""

from .table import Cell, Table
from .word import Box, Word

MODES = ('binarize', 'denoise', 'deblur', 'watermark', 'seal')
"""The modes of the ``enhance`` task."""

__all__ = ['MODES', 'Box', 'Cell', 'Table', 'Word']
