"""Conversion between raw LaTeX and tokens in normal form.

The normal form is that of im2latex-100k, with fewer alternative notations for the same rendering.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from docmm.errors import LabelError, LimitExceededError

from .parser import Parser, flatten_atoms

MAX_CHARACTERS = 10_000

_MATH_DELIMITER_PATTERN = re.compile(
    r'\$\$(.*)\$\$|\$(.*)\$|\\\[(.*)\\\]|\\\((.*)\\\)'
    r'|\\begin\{(?:equation|displaymath|math)\*?\}(.*)\\end\{\w+\*?\}',
    re.DOTALL,
)
# What an unescaped backslash becomes in JSON or Python, as in "\frac" and "\theta".
_CONTROL_CHARACTER_PATTERN = re.compile(r'[\x00-\x08\x0b\x0c\x0e-\x1f]|(?<![\n\t])[\t\r](?=[a-z])')
_OVERESCAPED_COMMAND_PATTERN = re.compile(r'\\\\[a-zA-Z]{3}')


def normalize_latex(text: str, expand_operator_names: bool = True) -> list[str]:
    """Tokenize one formula into normal form.

    Every argument gets braces, and redundant braces are removed. A subscript precedes a
    superscript, synonyms map to one command, and commands that render nothing are dropped. Unknown
    commands are kept.

    Args:
        text: LaTeX, with or without math delimiters such as ``$``.
        expand_operator_names: Write ``\\sin`` as ``\\operatorname { s i n }``, as im2latex does.

    Returns:
        The tokens, none of which is empty or contains whitespace.

    Raises:
        LabelError: ``text`` is not well formed.
        LimitExceededError: ``text`` is too long or too deeply nested.
    """
    if len(text) > MAX_CHARACTERS:
        raise LimitExceededError(
            f'the formula has {len(text):,} characters, above the limit of {MAX_CHARACTERS:,}'
        )
    if match := _CONTROL_CHARACTER_PATTERN.search(text):
        raise LabelError(
            f'contains the control character {match[0]!r}; check for an unescaped backslash'
        )
    if match := _MATH_DELIMITER_PATTERN.fullmatch(text.strip()):
        text = match[match.lastindex or 0]
    parser = Parser(text, expand_operator_names)
    atoms = parser.parse_sequence({'&', '\\\\'})
    separator = parser.peek_token()
    if not separator:
        return flatten_atoms(atoms)
    if '\\\\' not in text or _OVERESCAPED_COMMAND_PATTERN.search(text):
        raise LabelError(f'unexpected {separator}')
    # The text has rows outside any environment.
    environment = 'aligned' if '&' in text else 'gathered'
    parser = Parser(rf'\begin{{{environment}}}{text}\end{{{environment}}}', expand_operator_names)
    return flatten_atoms(parser.parse_sequence(()))


def join_tokens(tokens: Sequence[str]) -> str:
    """Join tokens into LaTeX.

    Args:
        tokens: Non-empty tokens.

    Returns:
        LaTeX that has a space only where one terminates a command.
    """
    parts = []
    for token, next_token in pairwise([*tokens, '']):
        is_control_word = token[0] == '\\' and token[-1].isalpha()
        needs_space = token == '\\' or (is_control_word and next_token[:1].isalnum())
        parts.append(f'{token} ' if needs_space else token)
    return ''.join(parts)
