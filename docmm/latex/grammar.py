"""A pushdown automaton that accepts balanced formulas whose commands have all their arguments."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .symbols import ARGUMENT_COUNTS, DELIMITER_SIZES, DELIMITERS, ENVIRONMENT_MAX_COLUMNS

END = '</s>'

# Kinds of frames that require specific tokens next.
_ARGUMENT = 'argument'
_ROOT_ARGUMENT = 'root_argument'  # an argument, which an index in brackets may precede
_DELIMITER = 'delimiter'
_COLUMN_SPEC_START = 'column_spec_start'
_COLUMN_SPEC = 'column_spec'
_CONSTRAINING_KINDS = (_ARGUMENT, _ROOT_ARGUMENT, _DELIMITER, _COLUMN_SPEC_START, _COLUMN_SPEC)

_DEFAULT_MAX_COLUMNS = 10
_FONT_DECLARATIONS = (r'\cal', r'\bf', r'\it', r'\sf', r'\tt', r'\mit')
_STRUCTURAL_TOKENS = (END, '<unk>', r'\hline', r'\sqrt', '\\\\', *'{}[]*&^_lcr|')


class Frame(NamedTuple):
    """One entry of the automaton's stack: an open group, or a pending argument.

    Attributes:
        kind: The token that closes the group, or one of ``_CONSTRAINING_KINDS``.
        scripts: The script markers, ``^`` and ``_``, that the last symbol already has.
        column_count: The number of columns of an environment; 0 for any other group.
        column_index: The current column of an environment.
        is_row_start: A row has just begun, where TeX would parse ``[`` or ``*`` as an option.
    """

    kind: str
    scripts: str = ''
    column_count: int = 0
    column_index: int = 0
    is_row_start: bool = False


type State = tuple[Frame, ...]

START_STATE: State = (Frame(END),)


def _is_paired_delimiter(token: str, command: str) -> bool:
    """Return whether ``token`` is ``command`` (``\\left`` or ``\\right``) with a delimiter."""
    return token.startswith(command) and token.removeprefix(command) in DELIMITERS


def _get_constrained_replacement(top: Frame, token: str) -> State | None:
    """Implement :func:`get_replacement` for a frame of one of ``_CONSTRAINING_KINDS``."""
    if top.kind == _DELIMITER:
        return () if token in DELIMITERS else None
    if top.kind == _COLUMN_SPEC:
        if token == '}' and top.column_count:
            return (Frame(r'\end{array}', column_count=top.column_count, is_row_start=True),)
        if token in ('l', 'c', 'r'):
            return (top._replace(column_count=top.column_count + 1),)
        return (top,) if token == '|' else None
    if token == '{':
        return (Frame(_COLUMN_SPEC if top.kind == _COLUMN_SPEC_START else '}'),)
    if top.kind == _ROOT_ARGUMENT and token == '[':
        return (Frame(_ARGUMENT), Frame(']'))
    return None


def _get_pushed_frames(token: str) -> State:
    """Return the frames that ``token`` opens, the innermost last."""
    if token == '{':
        return (Frame('}'),)
    if _is_paired_delimiter(token, r'\left'):
        return (Frame(r'\right'),)
    if token == r'\begin{array}':
        return (Frame(_COLUMN_SPEC_START),)
    if token.startswith(r'\begin{'):
        name = token.removeprefix(r'\begin{').removesuffix('}')
        column_count = ENVIRONMENT_MAX_COLUMNS.get(name, _DEFAULT_MAX_COLUMNS)
        return (Frame(rf'\end{{{name}}}', column_count=column_count, is_row_start=True),)
    if token in DELIMITER_SIZES:
        return (Frame(_DELIMITER),)
    kind = _ROOT_ARGUMENT if token == r'\sqrt' else _ARGUMENT
    return (Frame(kind),) * ARGUMENT_COUNTS.get(token, 0)


def get_replacement(top: Frame, token: str) -> State | None:
    """Apply the automaton's transition function to the top of the stack.

    Args:
        top: The innermost frame.
        token: The next token.

    Returns:
        The frames that replace ``top``, the innermost last, or None if ``token`` is not allowed.
    """
    if top.kind in _CONSTRAINING_KINDS:
        return _get_constrained_replacement(top, token)
    closing_token = r'\right' if _is_paired_delimiter(token, r'\right') else token
    if closing_token == top.kind:
        return ()
    if closing_token in (END, '}', r'\right') or token.startswith(r'\end{'):
        return None
    frame = Frame(top.kind, column_count=top.column_count, column_index=top.column_index)
    if token == '&':
        next_column = top.column_index + 1
        is_in_range = next_column < top.column_count
        return (frame._replace(column_index=next_column),) if is_in_range else None
    if token == '\\\\':
        return (frame._replace(column_index=0, is_row_start=True),) if top.column_count else None
    if token == r'\hline':
        return (top,) if top.is_row_start else None
    if token in _FONT_DECLARATIONS:  # Not a symbol, so a further script has the same base.
        return (frame._replace(scripts=top.scripts),)
    if top.is_row_start and token in ('[', '*'):
        return None
    if token in ('^', '_'):
        if token in top.scripts:
            return None
        frame = frame._replace(scripts='^_' if top.scripts else token)
    return (frame, *_get_pushed_frames(token))


def get_token_role(token: str) -> Hashable:
    """Identify the equivalence class of a token in the grammar.

    Args:
        token: Any token.

    Returns:
        A key that is equal for tokens that :func:`get_replacement` treats identically.
    """
    if token in _STRUCTURAL_TOKENS or token.startswith((r'\begin{', r'\end{')):
        return token
    for command in (r'\left', r'\right'):
        if _is_paired_delimiter(token, command):
            return command
    return (
        token in DELIMITERS,
        token in DELIMITER_SIZES,
        token in _FONT_DECLARATIONS,
        ARGUMENT_COUNTS.get(token),
    )


def advance_state(state: State, token: str) -> State | None:
    """Consume one token.

    Args:
        state: A non-empty stack, the innermost frame last.
        token: The next token.

    Returns:
        The next stack, which is empty after :data:`END`, or None if ``token`` is not allowed.
    """
    frames = get_replacement(state[-1], token)
    return None if frames is None else state[:-1] + frames


def is_well_formed(tokens: Sequence[str]) -> bool:
    """Check a formula against the grammar.

    Args:
        tokens: The formula, without :data:`END`.

    Returns:
        Whether the automaton accepts it.
    """
    state: State | None = START_STATE
    for token in (*tokens, END):
        state = advance_state(state, token) if state else None
    return state == ()


def get_closing_tokens(tokens: Sequence[str]) -> list[str]:
    """Complete a truncated formula.

    Args:
        tokens: A prefix of a well-formed formula.

    Returns:
        The shortest suffix that makes it well formed.
    """
    state = START_STATE
    for token in tokens:
        state = advance_state(state, token) or START_STATE
    closing_tokens = []
    while len(state) > 1:
        closing_token = state[-1].kind.replace(r'\right', r'\right.')
        for token in (closing_token, '}', '{', 'c', '.'):
            if next_state := advance_state(state, token):
                state = next_state
                closing_tokens.append(token)
                break
    return closing_tokens
