"""NumPy 2 removed ``sctypes``, which imgaug reads on import, and ``int0``, which mmocr calls."""

import numpy as np


def apply_patch() -> None:
    """Restore both names in the ``numpy`` namespace."""
    namespace = vars(np)
    namespace.setdefault('int0', np.intp)
    namespace.setdefault(
        'sctypes',
        {
            'int': [np.int8, np.int16, np.int32, np.int64],
            'uint': [np.uint8, np.uint16, np.uint32, np.uint64],
            'float': [np.float16, np.float32, np.float64, np.longdouble],
            'complex': [np.complex64, np.complex128, np.clongdouble],
            'others': [bool, object, bytes, str, np.void],
        },
    )
