"""The supported commands of LaTeX, amsmath and amssymb, by syntactic category."""

import string


def _make_commands(names: str) -> list[str]:
    return [f'\\{name}' for name in names.split()]


GREEK = _make_commands("""
alpha beta gamma delta epsilon varepsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi
varpi rho varrho sigma varsigma tau upsilon phi varphi chi psi omega Gamma Delta Theta Lambda Xi Pi
Sigma Upsilon Phi Psi Omega""")
LETTERLIKE = _make_commands('ell hbar imath jmath wp aleph Re Im infty partial nabla emptyset')
BINARY_OPERATORS = [
    '+',
    '-',
    *_make_commands("""
pm mp times div cdot circ bullet star oplus ominus otimes odot wedge vee cap cup setminus"""),
]
RELATIONS = [
    '=',
    '<',
    '>',
    *_make_commands("""
leq geq neq equiv sim simeq approx cong propto ll gg in notin ni subset supset subseteq supseteq
perp parallel mid doteq rightarrow leftarrow leftrightarrow Rightarrow Leftarrow Leftrightarrow
longrightarrow longleftrightarrow Longrightarrow Longleftrightarrow mapsto"""),
]
LARGE_OPERATORS = _make_commands('sum prod int oint bigcup bigcap bigoplus bigotimes')
MISCELLANEOUS = _make_commands("""
prime dagger ldots cdots dots vdots ddots forall exists neg angle triangle bot top not # % $ & _
bigtriangleup bigtriangledown triangleright triangleleft bigcirc bigwedge sharp flat natural S P
searrow nearrow rightharpoonup hookrightarrow longmapsto diamond square colon atop hline
iint iiint""")
DELIMITERS = [
    *'()[]|/.<>',
    *_make_commands("""
{ } | langle rangle lfloor rfloor lceil rceil uparrow downarrow backslash"""),
]
SPACES = ['~', '\\', *_make_commands(', : ; ! quad qquad')]

FUNCTIONS = _make_commands("""
sin cos tan cot sec csc sinh cosh tanh coth arcsin arccos arctan exp log ln lg dim ker deg arg""")
LIMIT_OPERATORS = _make_commands('lim max min sup inf det gcd Pr')
"""Operator names whose subscript is set below them, as a limit."""

ACCENTS = _make_commands('hat bar tilde vec dot ddot check breve acute widehat widetilde overline')
FONT_COMMANDS = _make_commands(
    'mathrm mathbf mathcal mathbb mathsf mathit mathtt mathfrak boldsymbol'
)
ARGUMENT_COUNTS = {
    **dict.fromkeys(['^', '_', *ACCENTS, *FONT_COMMANDS], 1),
    **dict.fromkeys(
        _make_commands("""
sqrt operatorname operatorname* underline overrightarrow overleftarrow underbrace overbrace"""),
        1,
    ),
    **dict.fromkeys(_make_commands('frac binom stackrel overset underset'), 2),
}
"""The number of mandatory arguments of each command."""

DELIMITER_SIZES = [
    f'\\{size}{side}' for size in ('big', 'Big', 'bigg', 'Bigg') for side in ('', 'l', 'r')
]
"""Commands that set the size of the delimiter that follows them."""

DECLARATIONS = _make_commands(
    'cal bf it sf tt mit displaystyle textstyle scriptstyle scriptscriptstyle atop'
)
"""Commands whose scope is the enclosing group."""

ENVIRONMENT_MAX_COLUMNS = {
    **dict.fromkeys(['array', 'matrix', 'pmatrix', 'bmatrix', 'Bmatrix', 'vmatrix', 'Vmatrix'], 10),
    **{'aligned': 10, 'cases': 2, 'gathered': 1},
}
"""The maximum column count of each environment. An ``array`` declares its own count."""

SUPPORTED_TOKENS = frozenset(
    [*string.ascii_letters, *string.digits, *'{},;:!?*@&', '\\\\']
    + GREEK + LETTERLIKE + BINARY_OPERATORS + RELATIONS
    + LARGE_OPERATORS + MISCELLANEOUS + DELIMITERS + SPACES
    + FUNCTIONS + LIMIT_OPERATORS + list(ARGUMENT_COUNTS) + DELIMITER_SIZES + DECLARATIONS
    + [f'\\{side}{delimiter}' for side in ('left', 'right') for delimiter in DELIMITERS]
    + [f'\\{side}{{{name}}}' for side in ('begin', 'end') for name in ENVIRONMENT_MAX_COLUMNS]
)  # fmt: skip
"""All supported tokens. None can read a file, define a command or loop."""
