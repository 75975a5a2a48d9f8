"""The suites of ``tools/benchmark.py``."""

import docmm  # noqa: F401  (applies the patches before any suite imports mmdet)
