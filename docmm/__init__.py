"""Document AI for OpenMMLab.

Importing the package loads neither torch nor mmengine. It only installs the import hooks that apply
the patches of :mod:`docmm.compat` when those libraries are imported.
"""

from docmm import compat

__version__ = '0.1.0'

compat.install_patches()
