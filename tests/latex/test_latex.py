from functools import cache
from itertools import pairwise
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from docmm.datasets.synthetic.formula.token_sampling import FormulaSampler, substitute_symbols
from docmm.errors import InputError, LabelError, LimitExceededError
from docmm.latex.grammar import END, START_STATE, advance_state, get_closing_tokens, is_well_formed
from docmm.latex.mathml import to_mathml
from docmm.latex.normal_form import join_tokens, normalize_latex
from docmm.latex.render import list_tex_fonts, render_mathtext, render_tex
from docmm.latex.symbols import SUPPORTED_TOKENS
from docmm.processing.formula.constrained_decoder import (
    GrammarConstrainedDecoder,
    GrammarTransitionTable,
)
from docmm.runtime.backend import NumpyOps

requires_tex = pytest.mark.skipif(not list_tex_fonts(), reason='TeX and dvipng are not installed')
VOCABULARY = [END, *sorted(SUPPORTED_TOKENS)]


@pytest.mark.parametrize(
    ('latex', 'normal_form'),
    [
        (r'$x^2_i$', 'x _ { i } ^ { 2 }'),
        (' \\[ \\frac12 \\le\r\n {a} \\]\n', r'\frac { 1 } { 2 } \leq a'),
        (r'{a+b \over c}\label{eq:1}', r'\frac { a + b } { c }'),
        (r"f''^2 g^{'}", r'f ^ { \prime \prime 2 } g ^ { \prime }'),
        (r'\sin x_{\rm eff}', r'\operatorname { s i n } x _ { \mathrm { e f f } }'),
        (r'\lim\limits_{n\to0}', r'\operatorname* { l i m } _ { n \rightarrow 0 }'),
        (r'\text{if $x$ is}\ {\cal L}', r'\mathrm { i f ~ x ~ i s } \ { \cal L }'),
        (r'\left< a \right\vert_1', r'\left\langle a \right| _ { 1 }'),
        (r'\sqrt[3]x {a^2}^3 {}^b', r'\sqrt [ 3 ] { x } { a ^ { 2 } } ^ { 3 } { } ^ { b }'),
        (r'a\hspace{1cm}b', r'a \qquad b'),
        (
            r'\begin{array}{c|c}1&\\[2pt]3&4\end{array}',
            r'\begin{array} { c | c } { 1 } & { } \\ { 3 } & { 4 } \\ \end{array}',
        ),
        (r'\mine{x+1} {y}', r'\mine { x + 1 } y'),
        (r"\textcolor{red}{f^{'2}}", r'f ^ { \prime 2 }'),
        (r'\begin{array}{@{}*{2}{c}|p{1cm}}\end{array}', r'\begin{array} { c c | l } \end{array}'),
        (
            'a&=b\\\\\n\tc&=d',
            r'\begin{aligned} { a } & { = b } \\ { c } & { = d } \\ \end{aligned}',
        ),
        (r'\begin{aligned}[t]a\end{aligned}', r'\begin{aligned} { a } \\ \end{aligned}'),
        (r'\substack{i\\j}', r'\begin{gathered} { i } \\ { j } \\ \end{gathered}'),
    ],
)
def test_normalize_latex_returns_normal_form_and_is_idempotent(latex, normal_form):
    expected = normal_form.split()
    assert normalize_latex(latex) == expected
    assert normalize_latex(join_tokens(expected)) == expected


@pytest.mark.parametrize(
    ('latex', 'message'),
    [
        ('{a', 'expected }'),
        ('a}', 'unexpected }'),
        (r'\frac{a}', 'expected a token'),
        (r'\left( a', r'expected \\right'),
        (r'\begin{cases} a', 'expected a token'),
        ('R & D', 'unexpected &'),
        (r'\\frac{a}{b}', r'unexpected \\\\'),
        ('x^1^2', 'double superscript'),
        ('50% of x', 'unescaped %'),
        ('\frac{a}{b}', 'unescaped backslash'),
        ('\theta', 'unescaped backslash'),
    ],
    ids=lambda value: value[:12],
)
def test_normalize_latex_rejects_malformed_input(latex, message):
    with pytest.raises(LabelError, match=message):
        normalize_latex(latex)


@pytest.mark.parametrize(
    ('latex', 'message'),
    [
        ('{' * 5000, 'nesting depth'),
        (r'a\over ' * 1000, 'nesting depth'),
        ('x' * 10_001, '10,001 characters, above the limit'),
    ],
    ids=['braces', 'infix', 'length'],
)
def test_normalize_latex_rejects_input_above_limits(latex, message):
    with pytest.raises(LimitExceededError, match=message):
        normalize_latex(latex)


def test_normalize_latex_on_random_text_returns_tokens_or_raises_input_error():
    rng = np.random.default_rng(0)
    parts = [*"{}{}^_'$ &[]a1", r'\text', r'\over', r'\rm', '\\\\']
    parts += [r'\left', r'\right', r'\sqrt', r'\begin{array}', r'\end{array}', r'\big', r'\hspace']
    valid_count = 0
    for _ in range(5000):
        try:
            tokens = normalize_latex(''.join(rng.choice(parts, rng.integers(1, 8))))
        except InputError:
            continue
        valid_count += 1
        assert all(token and not any(map(str.isspace, token)) for token in tokens)
    assert valid_count > 100


def test_synthetic_formulas_are_normalized_and_well_formed():
    rng = np.random.default_rng(0)
    for _ in range(300):
        tokens = substitute_symbols(
            normalize_latex(FormulaSampler(rng, True).sample_formula()), rng
        )
        assert is_well_formed(tokens)
        assert set(tokens) <= SUPPORTED_TOKENS
        assert normalize_latex(join_tokens(tokens)) == tokens
        assert 'merror' not in to_mathml(tokens)


@pytest.mark.parametrize(
    'tokens',
    [
        '{ a', 'a }', r'\left( { \right) }', r'\frac { a }', 'a ^ { 1 } ^ { 2 }', 'a & b',
        r'\big a', r'\begin{array} { c } a & b \end{array}', r'\begin{array} { } \end{array}',
        r'\begin{matrix} \end{cases}',
    ],
)  # fmt: skip
def test_grammar_rejects_malformed_tokens(tokens):
    assert not is_well_formed(tokens.split())


@pytest.mark.parametrize(
    ('latex', 'text'),
    [
        (r'\binom{n}{\binom{a}{b}}^2', '(n(ab))2'),
        (r'\begin{pmatrix}a\end{pmatrix}^T', '(a)T'),
        (r'2ex \big. \operatorname{a\,b}', '2exab'),
    ],
)
def test_mathml_preserves_text_and_script_structure(latex, text):
    root = ElementTree.fromstring(to_mathml(normalize_latex(latex)))
    assert ''.join(root.itertext()) == text
    assert all(len(element) == 2 for element in root.iterfind('.//{*}msup'))
    assert all(element.text.isdigit() for element in root.iterfind('.//{*}mn'))


@cache
def get_allowed_mask(top):
    return [advance_state((top,), token) is not None for token in VOCABULARY]


def sample_grammar_walks(count):
    """Yield well-formed formulas, with structural tokens far more frequent than in real ones."""
    rng = np.random.default_rng(0)
    weights = np.array(
        [30 if token in (*'{}^_&', '\\\\') else token != END for token in VOCABULARY]
    )
    for _ in range(count):
        state = START_STATE
        tokens = []
        for _ in range(rng.integers(1, 25)):
            allowed_weights = weights * get_allowed_mask(state[-1])
            tokens.append(str(rng.choice(VOCABULARY, p=allowed_weights / allowed_weights.sum())))
            state = advance_state(state, tokens[-1])
        yield tokens + get_closing_tokens(tokens)


def test_constrained_decoder_allows_exactly_end_and_grammatical_tokens():
    table = GrammarTransitionTable(VOCABULARY)
    uniform_decoder = SimpleNamespace(
        ops=NumpyOps(), step=lambda _: np.zeros((1, 1, len(VOCABULARY)))
    )
    for tokens in sample_grammar_walks(200):
        decoder = GrammarConstrainedDecoder(uniform_decoder, table, 1, len(tokens))
        state = START_STATE
        for previous_token, token in pairwise([END, *tokens, END]):
            log_probabilities = decoder.step(np.array([[VOCABULARY.index(previous_token)]])).ravel()
            assert (log_probabilities == 0).tolist() == [True, *get_allowed_mask(state[-1])[1:]]
            state = advance_state(state, token)


def test_closed_prefixes_are_well_formed_and_convert_to_mathml():
    for tokens in [[], *sample_grammar_walks(400)]:
        assert is_well_formed(tokens)
        assert ElementTree.fromstring(to_mathml(tokens)).tag.endswith('math')


@requires_tex
def test_well_formed_formulas_compile_with_tex():
    results = render_tex(list(sample_grammar_walks(300)), dpi=40)
    assert np.mean([not isinstance(result, str) for result in results]) > 0.97


@requires_tex
def test_render_tex_rejects_unknown_commands_and_reports_errors_per_formula():
    formulas = [['x'], [r'\input', '{', 'a', '}'], ['x', '^', '1', '^', '2'], ['x', 'x']]
    narrow_image, unknown_error, tex_error, wide_image = render_tex(formulas)
    assert unknown_error == r'unknown symbol \input'
    assert tex_error == 'TeX: Double superscript.'
    assert wide_image.shape[1] == pytest.approx(2 * narrow_image.shape[1], abs=4)


def test_render_mathtext_returns_image_or_error_message():
    assert render_mathtext(normalize_latex(r'\lim_{n} \frac{\sin x}{{\cal L}}')).min() < 50
    assert 'cannot render' in render_mathtext(normalize_latex(r'\begin{cases}a\end{cases}'))
