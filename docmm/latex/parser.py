"""The recursive-descent parser behind :func:`docmm.latex.normal_form.normalize_latex`."""

import re
from collections.abc import Callable, Container, Sequence
from itertools import batched

from docmm.errors import LabelError, LimitExceededError

from .symbols import (
    ARGUMENT_COUNTS,
    DECLARATIONS,
    DELIMITER_SIZES,
    FUNCTIONS,
    LIMIT_OPERATORS,
    SUPPORTED_TOKENS,
)

type Atom = list[str]
"""The tokens of a symbol, a group or a command with its arguments, including its scripts."""

MAX_DEPTH = 100  # A command and the braces of its argument count as one level each.

_TOKEN_PATTERN = re.compile(
    r'\\(?:begin|end)\s*\{[a-zA-Z*]+\}|\\(?:operatorname|[hv]space|tag)\*|\\[a-zA-Z]+|\\\S|\S|\s+'
)
_SYNONYM_PAIRS = r"""
\le \leq  \ge \geq  \ne \neq  \lt <  \gt >  \to \rightarrow  \gets \leftarrow  \lbrack [  \rbrack ]
\lbrace \{  \rbrace \}  \vert |  \lvert |  \rvert |  \Vert \|  \lVert \|  \rVert \|  \sp ^  \sb _
\ast *  \dag \dagger  \land \wedge  \lor \vee  \lnot \neg  \dfrac \frac  \tfrac \frac  \cfrac \frac
\bm \boldsymbol  \thinspace \,  \enspace \;  \iff \Longleftrightarrow  \implies \Longrightarrow
\cr \\  \cdotp \cdot  \slash /  \Box \square  \dbinom \binom  \tbinom \binom
"""
_ENVIRONMENT_SYNONYMS = {
    'align': 'aligned',
    'split': 'aligned',
    'eqnarray': 'aligned',
    'gather': 'gathered',
}
_SYNONYMS = {
    **{synonym: canonical for synonym, canonical in batched(_SYNONYM_PAIRS.split(), 2)},
    **{
        f'\\{command}{{{synonym}{star}}}': f'\\{command}{{{canonical}}}'
        for command in ('begin', 'end')
        for synonym, canonical in _ENVIRONMENT_SYNONYMS.items()
        for star in ('', '*')
    },
}
_DELIMITER_SYNONYMS = {'<': r'\langle', '>': r'\rangle'}
_IGNORED_COMMANDS = {
    r'\limits', r'\nolimits', r'\nonumber', r'\notag', r'\protect', r'\hfill', r'\/', r'\-',
}  # fmt: skip
_IGNORED_COMMANDS_WITH_ARGUMENT = {
    r'\label', r'\vspace', r'\vspace*', r'\vphantom', r'\tag', r'\tag*', r'\color', r'\textcolor',
}  # fmt: skip
_TEXT_TO_MATH_FONTS = {
    **dict.fromkeys(
        (r'\text', r'\mbox', r'\hbox', r'\textrm', r'\textup', r'\textnormal'), r'\mathrm'
    ),
    r'\textbf': r'\mathbf',
    r'\textit': r'\mathit',
    r'\textsf': r'\mathsf',
    r'\texttt': r'\mathtt',
}
_INFIX_TO_PREFIX = {r'\over': r'\frac', r'\choose': r'\binom'}
_POINTS_PER_UNIT = {
    'pt': 1,
    'bp': 1,
    'mm': 2.85,
    'cm': 28.5,
    'in': 72,
    'em': 12,
    'ex': 5,
    'mu': 0.67,
}
_LENGTH_PATTERN = re.compile(rf'(-?(?:\d+\.?\d*|\.\d+))(?:true)?({"|".join(_POINTS_PER_UNIT)})')
_MAX_SPACE_POINTS = 144
_ENVIRONMENTS_WITH_POSITION = (r'\begin{aligned}', r'\begin{gathered}')
_POSITION_OPTIONS = ('[t]', '[b]', '[c]')
_SCRIPT_MARKERS = ('^', '_', "'")
_INVALID_ATOM_STARTS = ('}', '&', '\\\\', r'\right', *_SCRIPT_MARKERS, *_INFIX_TO_PREFIX)
_END_OF_INPUT = ''


def flatten_atoms(atoms: Sequence[Atom]) -> list[str]:
    """Concatenate atoms.

    Args:
        atoms: The result of :meth:`Parser.parse_sequence`.

    Returns:
        Their tokens, in order.
    """
    return [token for atom in atoms for token in atom]


def _wrap_in_braces(tokens: Sequence[str]) -> list[str]:
    return ['{', *tokens, '}']


def _convert_length_to_spaces(length: str) -> list[str]:
    """Return the spacing commands that best approximate a ``length`` such as ``3mm``."""
    match = _LENGTH_PATTERN.fullmatch(length)
    if not match:
        raise LabelError(f'expected a length such as 3mm, got {length!r:.40}')
    points = min(float(match[1]) * _POINTS_PER_UNIT[match[2]], _MAX_SPACE_POINTS)
    if points < 0:
        return [r'\!']
    if points < 3:
        return [r'\,']
    if points < 9:
        return [r'\;']
    qquad_count, quad_count = divmod(round(points / _POINTS_PER_UNIT['em']), 2)
    return [r'\qquad'] * qquad_count + [r'\quad'] * quad_count


def _unwrap_leading_primes(superscript: list[str]) -> list[str]:
    """Remove the nested superscript that ``f^{'}`` parses to."""
    if superscript[:3] == ['^', '{', r'\prime']:
        end = superscript.index('}')
        if set(superscript[2:end]) == {r'\prime'}:
            return superscript[2:end] + superscript[end + 1 :]
    return superscript


class Parser:
    """Parses one formula into atoms in normal form.

    Args:
        text: LaTeX without math delimiters.
        expand_operator_names: Write ``\\sin`` as ``\\operatorname { s i n }``.
    """

    def __init__(self, text: str, expand_operator_names: bool) -> None:
        raw_tokens = (re.sub(r'\s', '', token) or ' ' for token in _TOKEN_PATTERN.findall(text))
        tokens = [
            _SYNONYMS.get(token, token) for token in raw_tokens if token not in _IGNORED_COMMANDS
        ]
        self._token_stack = [_END_OF_INPUT, *reversed(tokens)]
        self._expand_operator_names = expand_operator_names
        self._depth = 0
        self._is_text_mode = False

    def peek_token(self) -> str:
        """Look ahead by one token. Spaces are skipped, except in text mode.

        Returns:
            The next token, or an empty string at the end of the input.
        """
        while self._token_stack[-1] == ' ' and not self._is_text_mode:
            self._token_stack.pop()
        return self._token_stack[-1]

    def parse_sequence(self, terminators: Container[str]) -> list[Atom]:
        """Parse atoms until a terminator or the end of the input.

        Args:
            terminators: The tokens at which to stop. The terminator is not consumed.

        Returns:
            The non-empty atoms, in normal form.

        Raises:
            LabelError: The input is not well formed.
            LimitExceededError: The nesting depth exceeds :data:`MAX_DEPTH`.
        """
        atoms: list[Atom] = []
        while (token := self.peek_token()) != _END_OF_INPUT and token not in terminators:
            if token in _INFIX_TO_PREFIX or token == r'\rm':
                self._pop_token()
                remaining_atoms = self._parse_nested(lambda: self.parse_sequence(terminators))
                argument = _wrap_in_braces(flatten_atoms(remaining_atoms))
                if token == r'\rm':
                    return [*atoms, [r'\mathrm', *argument]]
                first_argument = _wrap_in_braces(flatten_atoms(atoms))
                return [[_INFIX_TO_PREFIX[token], *first_argument, *argument]]
            base = [] if token in _SCRIPT_MARKERS else self._parse_nested(self._parse_base)
            if atom := base + self._parse_scripts():
                atoms.append(['{', '}', *atom] if atoms and not base else atom)
        return atoms

    def _pop_token(self, expected: str | None = None) -> str:
        token = self.peek_token()
        if token == _END_OF_INPUT or expected not in (None, token):
            raise LabelError(
                f'expected {expected or "a token"}, got {token or "the end of the formula"}'
            )
        return self._token_stack.pop()

    def _parse_nested[ResultT](self, parse: Callable[[], ResultT]) -> ResultT:
        """Call ``parse`` one nesting level deeper."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise LimitExceededError(f'the nesting depth is above the limit of {MAX_DEPTH}')
        result = parse()
        self._depth -= 1
        return result

    def _parse_group(self, closing_token: str = '}') -> list[Atom]:
        """Parse the rest of a group whose opening token has been consumed."""
        atoms = self._parse_nested(lambda: self.parse_sequence({closing_token}))
        self._pop_token(closing_token)
        return atoms

    def _parse_bracket_argument(self) -> list[str]:
        """Parse an optional argument, and return it without its brackets."""
        self._pop_token('[')
        return flatten_atoms(self._parse_group(']'))

    def _parse_argument(self) -> list[str]:
        """Parse a mandatory argument, and return it without its braces."""
        if self.peek_token() != '{':
            return self._parse_nested(self._parse_base)
        self._pop_token()
        return flatten_atoms(self._parse_group())

    def _parse_text_argument(self) -> list[str]:
        was_text_mode = self._is_text_mode
        self._is_text_mode = False
        self.peek_token()  # Skips the spaces between the command and its argument.
        self._is_text_mode = True
        tokens = self._parse_argument()
        self._is_text_mode = was_text_mode
        return tokens

    def _parse_scripts(self) -> list[str]:
        """Parse the primes and scripts of one base, and return the subscript first."""
        scripts: dict[str, list[str]] = {}
        primes = []
        while self.peek_token() in _SCRIPT_MARKERS:
            marker = self._pop_token()
            if marker in scripts or (marker == "'" and '^' in scripts):
                raise LabelError('double subscript' if marker == '_' else 'double superscript')
            if marker == "'":
                primes.append(r'\prime')
            else:
                scripts[marker] = self._parse_argument()
        scripts['^'] = primes + _unwrap_leading_primes(scripts.get('^', []))
        return flatten_atoms(
            [[marker, *_wrap_in_braces(scripts[marker])] for marker in '_^' if scripts.get(marker)]
        )

    def _parse_delimiter(self) -> str:
        was_text_mode = self._is_text_mode
        self._is_text_mode = False
        token = ''.join(self._parse_argument()) if self.peek_token() == '{' else self._pop_token()
        self._is_text_mode = was_text_mode
        return _DELIMITER_SYNONYMS.get(token, token)

    def _parse_column_spec(self) -> list[str]:
        """Parse the column specification of an ``array``, reduced to l, c, r and vertical bars."""
        spec = self._pop_token()
        while spec.count('{') > spec.count('}'):
            spec += self._pop_token()
        spec = re.sub(r'@\{[^{}]*\}', '', spec)
        spec = re.sub(r'[pmb]\{[^{}]*\}', 'l', spec)
        spec = re.sub(r'\*\{?(\d\d?)\}?\{([^{}]*)\}', lambda match: int(match[1]) * match[2], spec)
        return list(re.sub('[{}]', '', spec))

    def _parse_environment(self, begin_token: str, terminator: str | None = None) -> list[str]:
        """Parse the rest of an environment, up to ``terminator``: by default its ``\\end``."""
        end_token = begin_token.replace('begin', 'end', 1)
        terminator = terminator or end_token
        tokens = [begin_token]
        if begin_token == r'\begin{array}':
            if self.peek_token() == '[':  # the vertical position, which is dropped
                self._parse_bracket_argument()
            tokens += _wrap_in_braces(self._parse_column_spec())
        elif begin_token in _ENVIRONMENTS_WITH_POSITION:
            next_text = ''.join(reversed(self._token_stack[-3:]))
            if next_text in _POSITION_OPTIONS:
                del self._token_stack[-3:]
        while self.peek_token() != terminator:
            if self.peek_token() == r'\hline':
                tokens.append(self._pop_token())
                continue
            cell = self.parse_sequence({'&', '\\\\', terminator})
            separator = '\\\\' if self.peek_token() == terminator else self._pop_token()
            tokens += [*_wrap_in_braces(flatten_atoms(cell)), separator]
            if separator == '\\\\' and self._token_stack[-1] == '[':  # row spacing, also dropped
                self._parse_bracket_argument()
        self._pop_token()
        if tokens[-1] == '&':
            tokens += ['{', '}', '\\\\']
        return [*tokens, end_token]

    def _parse_braced_base(self) -> list[str]:
        """Parse the rest of a group in braces, which are kept only if they affect the rendering."""
        atoms = self._parse_group()
        tokens = flatten_atoms(atoms)
        is_simple = len(atoms) == 1 and not {'^', '_'} & set(tokens)
        is_script_base = self.peek_token() in _SCRIPT_MARKERS and not is_simple
        limits_scope = any(atom[0] in (*DECLARATIONS, '^', '_') for atom in atoms)
        return _wrap_in_braces(tokens) if is_script_base or limits_scope else tokens

    def _parse_base(self) -> list[str]:
        """Parse the next symbol, group, or command with its arguments, without its scripts."""
        token = self._pop_token()
        if token == '{':
            return self._parse_braced_base()
        if token == r'\left':
            left_token = token + self._parse_delimiter()
            content = flatten_atoms(self._parse_group(r'\right'))
            return [left_token, *content, r'\right' + self._parse_delimiter()]
        if token.startswith(r'\begin{'):
            return self._parse_environment(token)
        if token in ('%', '#') or (token == '$' and not self._is_text_mode):
            raise LabelError(f'unescaped {token}; write \\{token} for the literal character')
        if token in _INVALID_ATOM_STARTS or token.startswith(r'\end{'):
            raise LabelError(f'unexpected {token}')
        if token == '$':
            self._is_text_mode = False
            tokens = flatten_atoms(self._parse_group('$'))
            self._is_text_mode = True
            return tokens
        if token in _TEXT_TO_MATH_FONTS:
            return [_TEXT_TO_MATH_FONTS[token], *_wrap_in_braces(self._parse_text_argument())]
        if token in _IGNORED_COMMANDS_WITH_ARGUMENT:
            self._parse_argument()
            return []
        if token in (r'\hspace', r'\hspace*'):
            return _convert_length_to_spaces(''.join(self._parse_argument()))
        if token == r'\substack':
            self._pop_token('{')
            return self._parse_environment(r'\begin{gathered}', '}')
        if token in DELIMITER_SIZES:
            return [token, self._parse_delimiter()]
        if self._expand_operator_names and token in FUNCTIONS + LIMIT_OPERATORS:
            command = r'\operatorname*' if token in LIMIT_OPERATORS else r'\operatorname'
            return [command, *_wrap_in_braces(token[1:])]
        tokens = ['~' if token == ' ' else token]
        if token == r'\sqrt' and self.peek_token() == '[':
            tokens += ['[', *self._parse_bracket_argument(), ']']
        # A group that directly follows an unknown command may be its argument, so it keeps braces.
        while token[0] == '\\' and token not in SUPPORTED_TOKENS and self._token_stack[-1] == '{':
            tokens += _wrap_in_braces(self._parse_argument())
        for _ in range(ARGUMENT_COUNTS.get(token, 0)):
            tokens += _wrap_in_braces(self._parse_argument())
        return tokens
