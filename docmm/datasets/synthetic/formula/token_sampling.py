"""Random formulas from a probabilistic grammar, and random symbol substitution."""

import string
from collections.abc import Sequence

import numpy as np

from docmm.datasets.synthetic.common.phrases import choose_item
from docmm.latex import symbols

_LETTERS = [*string.ascii_letters]
_STANDALONE_SYMBOLS = [
    *_LETTERS,
    *string.digits,
    *symbols.GREEK,
    *symbols.LETTERLIKE,
    *symbols.LARGE_OPERATORS,
    *symbols.BINARY_OPERATORS,
    *symbols.RELATIONS,
    *(r'\forall', r'\exists', r'\neg', r'\angle', r'\%'),
]
_BRACKET_PAIRS = [
    *[('(', ')')] * 6,
    ('[', ']'),
    (r'\{', r'\}'),
    ('|', '|'),
    (r'\|', r'\|'),
    (r'\langle', r'\rangle'),
    (r'\lfloor', r'\rfloor'),
    (r'\lceil', r'\rceil'),
]
_SYMBOL_CLASSES = (
    _LETTERS,
    [*string.digits],
    symbols.GREEK,
    symbols.BINARY_OPERATORS,
    symbols.RELATIONS,
    symbols.ACCENTS,
)
SYMBOL_CLASS_BY_TOKEN = {token: tokens for tokens in _SYMBOL_CLASSES for token in tokens}
# Commands whose argument is never substituted: operator names, special fonts and column types.
_PROTECTED_PREFIXES = (r'\op', r'\math', r'\cal', r'\begin')


def substitute_symbols(tokens: Sequence[str], rng: np.random.Generator) -> list[str]:
    """Replace random symbols within their class, so that a model cannot rely on a language prior.

    Args:
        tokens: A formula in the normal form.
        rng: The random generator.

    Returns:
        As many tokens as in ``tokens``.
    """
    result = []
    is_protected = False
    for token, draw in zip(tokens, rng.random(len(tokens)), strict=True):
        is_protected = token != '}' and (is_protected or token.startswith(_PROTECTED_PREFIXES))
        candidates = SYMBOL_CLASS_BY_TOKEN.get(token) if draw < 0.18 and not is_protected else None
        result.append(choose_item(rng, candidates) if candidates else token)
    return result


class FormulaSampler:
    """Samples formulas typical of school and college textbooks.

    In the private methods, ``depth`` is the remaining nesting depth. At 0 a factor is a variable
    with optional scripts, and below 0 it has no scripts.

    Args:
        rng: The random generator.
        use_arrays: Whether to also generate matrices and case distinctions.
    """

    def __init__(self, rng: np.random.Generator, use_arrays: bool) -> None:
        self.rng = rng
        self.use_arrays = use_arrays

    def sample_formula(self) -> str:
        """Sample a single symbol, an expression or a relation.

        Returns:
            LaTeX source, not normalized.
        """
        rng = self.rng
        type_draw = rng.random()
        if type_draw < 0.12:
            return choose_item(rng, _STANDALONE_SYMBOLS)
        if type_draw < 0.35:
            return self._sample_expression(int(rng.integers(2)))
        relation = choose_item(rng, ('=', '=', choose_item(rng, symbols.RELATIONS)))
        if type_draw > 0.93 and self.use_arrays:
            right_side = self._sample_array()
        else:
            right_side = self._sample_expression(choose_item(rng, (1, 1, 2)))
        prefix = ''
        if type_draw < 0.4:
            quantifier = choose_item(rng, (r'\forall', r'\exists'))
            prefix = f'{quantifier} {self._sample_variable()},'
        left_side = self._sample_expression(int(rng.integers(2)))
        return f'{prefix} {left_side} {relation} {right_side}'

    def _sample_number(self) -> str:
        value = 10 ** self.rng.uniform(0, choose_item(self.rng, (1, 1, 1, 2, 4)))
        precision = choose_item(self.rng, (0, 0, 0, 0, 1, 2))
        return f'{value:.{precision}f}'

    def _sample_variable(self) -> str:
        rng = self.rng
        alphabet = choose_item(rng, ('xyzabcnktf', 'xyzabcnktf', _LETTERS, symbols.GREEK))
        name = choose_item(rng, alphabet)
        capital = choose_item(rng, string.ascii_uppercase)
        styled_names = (
            rf'{choose_item(rng, symbols.ACCENTS)}{{{name}}}',
            rf'\mathbb{{{choose_item(rng, ("R", "N", "Z", "C", "E", "Q", capital))}}}',
            rf'{{\cal {capital}}}',
            rf'{{\bf {choose_item(rng, _LETTERS)}}}',
            choose_item(rng, symbols.LETTERLIKE),
        )
        return choose_item(rng, styled_names) if rng.random() < 0.13 else name

    def _sample_script(self, depth: int) -> str:
        type_draw = self.rng.random()
        if type_draw < 0.45:
            return self._sample_number()
        if type_draw < 0.8:
            return self._sample_variable()
        return self._sample_expression(min(depth, 1) - 1)

    def _sample_factor(self, depth: int) -> str:
        rng = self.rng
        type_draw = rng.random()
        if depth < 0:
            return self._sample_variable()
        if depth == 0 or type_draw < 0.5:
            operators = choose_item(rng, ('', '', '', '', '^', '^', '_', '_', '_^'))
            base = self._sample_variable()
            scripts = [f'{operator}{{{self._sample_script(depth)}}}' for operator in operators]
            return base + ''.join(scripts)
        operand = self._sample_expression(depth - 1)
        second_operand = self._sample_expression(depth - 1)
        if type_draw < 0.65:
            command = r'\frac' if type_draw < 0.64 else r'\binom'
            return f'{command}{{{operand}}}{{{second_operand}}}'
        if type_draw < 0.71:
            degree = choose_item(rng, ('', '', '', '[3]', '[n]'))
            return rf'\sqrt{degree}{{{operand}}}'
        if type_draw < 0.8:
            names = (choose_item(rng, symbols.FUNCTIONS), r'\sin', r'\cos', r'\log', 'f', 'P')
            name = choose_item(rng, names)
            if rng.random() < 0.7:
                return f'{name}({operand})'
            return f'{name} {self._sample_variable()}'
        if type_draw < 0.91:
            left, right = choose_item(rng, _BRACKET_PAIRS)
            if r'\frac' in operand:
                left = rf'\left{left}'
                right = rf'\right{right}'
            exponent = choose_item(rng, ('', '', '^{2}', f'^{{{self._sample_variable()}}}'))
            return f'{left} {operand} {right}{exponent}'
        return self._sample_large_operator(operand)

    def _sample_large_operator(self, operand: str) -> str:
        rng = self.rng
        space = choose_item(rng, ('', r'\,'))
        variable = self._sample_variable()
        limit = choose_item(rng, (r'\infty', 'n', self._sample_number(), self._sample_variable()))
        candidates = (
            rf'\sum_{{{variable}={rng.integers(2)}}}^{{{limit}}} {operand}',
            rf'{choose_item(rng, symbols.LARGE_OPERATORS)}_{{{self._sample_script(0)}}} {operand}',
            rf'\int_{{{self._sample_script(0)}}}^{{{limit}}} {operand} {space} d {variable}',
            rf'\lim_{{{variable} \to {limit}}} {operand}',
            rf'{choose_item(rng, symbols.LIMIT_OPERATORS)}_{{{variable}}} {operand}',
        )
        return choose_item(rng, candidates)

    def _sample_term(self, depth: int) -> str:
        type_draw = self.rng.random()
        if type_draw < 0.2:
            return self._sample_number()
        factors = [self._sample_factor(depth) for _ in range(choose_item(self.rng, (1, 1, 1, 2)))]
        coefficient = self._sample_number()
        return ' '.join([coefficient, *factors] if type_draw < 0.4 else factors)

    def _sample_expression(self, depth: int) -> str:
        rng = self.rng
        text = choose_item(rng, ('',) * 8 + ('-',)) + self._sample_term(depth)
        for _ in range(choose_item(rng, (0, 0, 1, 1, 2) if depth > 0 else (0, 0, 1))):
            operator = choose_item(
                rng, ('+', '+', '-', '-', choose_item(rng, symbols.BINARY_OPERATORS))
            )
            text += f' {operator} {self._sample_term(depth)}'
        return text

    def _sample_case(self, prefix: str) -> list[str]:
        """Sample the value and the condition of one row of a case distinction."""
        value = self._sample_expression(0)
        variable = self._sample_variable()
        relation = choose_item(self.rng, symbols.RELATIONS[:6])
        return [value, f'{prefix}{variable} {relation} {self._sample_number()}']

    def _sample_array(self) -> str:
        rng = self.rng
        row_count, column_count = rng.integers((2, 1), 4).tolist()
        if rng.random() < 0.3:
            prefix = choose_item(rng, ('', r'\text{if }', r'\text{for }'))
            rows = [self._sample_case(prefix) for _ in range(row_count)]
            left = r'\{'
            right = '.'
            column_spec = 'll'
        else:
            rows = [[self._sample_term(-1) for _ in range(column_count)] for _ in range(row_count)]
            left, right = choose_item(rng, (('(', ')'), ('[', ']'), ('|', '|')))
            column_spec = 'c' * column_count
        body = r' \\ '.join(' & '.join(row) for row in rows)
        return rf'\left{left} \begin{{array}}{{{column_spec}}} {body} \end{{array}} \right{right}'
