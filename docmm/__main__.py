"""``python -m docmm``."""

import sys

from docmm.cli import main

if __name__ == '__main__':
    sys.exit(main())
