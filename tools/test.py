"""The same as ``docmm test``. ``--help`` lists the options."""

import sys

from docmm.cli import main

if __name__ == '__main__':
    sys.exit(main(['test', *sys.argv[1:]]))
