"""The same as ``docmm train``. ``--help`` lists the options."""

import sys

from docmm.cli import main

if __name__ == '__main__':
    sys.exit(main(['train', *sys.argv[1:]]))
