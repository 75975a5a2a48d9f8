"""Reports input errors as one line and an exit status."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from docmm.errors import InputError


def format_error(error: Exception) -> str:
    """Format an error for the console.

    Args:
        error: An error that one input caused.

    Returns:
        Its message, followed by the flag of the option that corrects it, if it names one.
    """
    if isinstance(error, InputError) and error.option:
        return f'{error} (see --{error.option.replace("_", "-")})'
    return str(error) or 'out of memory'  # A MemoryError usually has no message.


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Convert the errors that a user can correct to a message without a traceback.

    Raises:
        SystemExit: With status 1, if the block raises ``InputError``, ``OSError`` or
            ``MemoryError``.
    """
    try:
        yield
    except InputError as error:
        # A data loader worker prefixes the message with its traceback.
        message = re.split(r'docmm\.errors\.\w+: ', format_error(error).strip())[-1]
        sys.exit(f'error: {message}')
    except MemoryError:
        sys.exit('error: out of memory')
    except OSError as error:
        message = f'{error.filename}: {error.strerror}' if error.filename else str(error)
        sys.exit(f'error: {message}')
