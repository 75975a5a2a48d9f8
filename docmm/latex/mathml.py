"""Conversion of LaTeX tokens to MathML."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from latex2mathml import exceptions
from latex2mathml.converter import convert

from .normal_form import join_tokens
from .symbols import DELIMITER_SIZES

_MATH_TEMPLATE = '<math xmlns="http://www.w3.org/1998/Math/MathML" display="block">{}</math>'
# For tokens that latex2mathml would leave as LaTeX, or convert to invalid XML.
_TOKEN_REPLACEMENTS = {
    **dict.fromkeys(DELIMITER_SIZES, ''),
    '&': '&{}',
    r'\P': '¶',
    r'\arg': r'\operatorname{arg}',
    **{
        rf'\{command}{{{name}}}': rf'\{command}{{matrix}}'
        for command in ('begin', 'end')
        for name in ('aligned', 'gathered')
    },
}
_CONVERSION_ERRORS: tuple[type[Exception], ...] = (
    IndexError,
    StopIteration,
    RecursionError,
    *(value for value in vars(exceptions).values() if isinstance(value, type)),
)


@dataclass
class _OpenBinomial:
    brace_depth: int
    remaining_arguments: int = 2


def _iter_compatible_tokens(tokens: Sequence[str]) -> Iterator[str]:
    """Rewrite ``tokens`` for latex2mathml.

    Binomials and environments get braces, because the base of a script must be a single element.
    """
    open_binomials: list[_OpenBinomial] = []
    brace_depth = 0
    for previous_token, token in pairwise(['', *tokens]):
        if token == r'\binom':
            open_binomials.append(_OpenBinomial(brace_depth))
        if token == r'\binom' or token.startswith(r'\begin{'):
            yield '{'
        if previous_token.isdigit() and token in 'bcdeimps':
            yield '{}'  # latex2mathml would parse "2em" as a length.
        if not (previous_token in DELIMITER_SIZES and token == '.'):
            yield _TOKEN_REPLACEMENTS.get(token, token)
        if token.startswith(r'\end{'):
            yield '}'
        elif token == '{':
            brace_depth += 1
        elif token == '}':
            brace_depth -= 1
            if open_binomials and open_binomials[-1].brace_depth == brace_depth:
                open_binomials[-1].remaining_arguments -= 1
                if not open_binomials[-1].remaining_arguments:
                    open_binomials.pop()
                    yield '}'


def to_mathml(tokens: Sequence[str]) -> str:
    """Convert a formula to MathML.

    Args:
        tokens: The formula in normal form.

    Returns:
        One ``math`` element. If conversion fails, it contains the LaTeX in an ``merror`` element.
    """
    compatible_tokens = [token for token in _iter_compatible_tokens(tokens) if token]
    if not compatible_tokens:
        return _MATH_TEMPLATE.format('')
    # latex2mathml does not support a space in an operator name.
    latex = re.sub(
        r'\\operatorname\*?(?=\{[^{}]*[\\~])', r'\\mathrm', join_tokens(compatible_tokens)
    )
    try:
        return convert(latex, display='block')
    except _CONVERSION_ERRORS:
        escaped_latex = html.escape(join_tokens(tokens))
        return _MATH_TEMPLATE.format(f'<merror><mtext>{escaped_latex}</mtext></merror>')
