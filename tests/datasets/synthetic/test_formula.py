"""Tests of formula recombination and handwriting synthesis."""

from itertools import islice

import numpy as np
import pytest

from docmm.cli import main
from docmm.datasets.store import Store
from docmm.datasets.synthetic.formula.ink_layout import InkTypesetter
from docmm.datasets.synthetic.formula.printed import iter_formula_texts
from docmm.datasets.synthetic.formula.recombination import (
    has_array,
    rearrange_array,
    replace_subexpression,
    splice_formulas,
)
from docmm.datasets.synthetic.formula.token_sampling import FormulaSampler
from docmm.latex.grammar import is_well_formed
from docmm.latex.normal_form import normalize_latex

SYMBOLS = ['-', '(', ')', '[', ']', 'x', '2', '=', r'\sqrt', r'\sum', r'\lt']
SLASH_STROKES = [np.array([[0.0, 1], [0.6, 0]])]


def test_splice_formulas_returns_well_formed_formula():
    rng = np.random.default_rng(0)
    sampler = FormulaSampler(rng, use_arrays=True)
    for _ in range(100):
        formula = normalize_latex(sampler.sample_formula())
        donor = normalize_latex(sampler.sample_formula())
        spliced = splice_formulas(formula, donor, rng)
        assert is_well_formed(spliced)
        assert spliced[0] == formula[0]
        assert spliced[-1] == donor[-1]


def test_replace_subexpression_inserts_longest_fraction_argument():
    formula = normalize_latex(r'1+\frac{a}{b^2}')
    donor = normalize_latex(r'\frac{x}{y_1+z}')
    results = {
        ''.join(replace_subexpression(formula, donor, np.random.default_rng(seed)))
        for seed in range(20)
    }
    assert results == {r'1+\frac{y_{1}+z}{b^{2}}', r'1+\frac{a}{y_{1}+z}'}


@pytest.mark.parametrize('body', [r'{c}\hline a\\b', '{c}'])
def test_has_array_rejects_ruled_and_empty_arrays(body):
    assert not has_array(normalize_latex(rf'\begin{{array}}{body}\end{{array}}'))


def test_rearrange_array_varies_row_count_and_preserves_normal_form():
    rng = np.random.default_rng(0)
    bodies = (r'{cc}a&b\\c&d', r'{r|cl}x&=&1\\&+y\\z&=&2', '{c}{}')
    arrays = [normalize_latex(rf'M=(\begin{{array}}{body}\end{{array}})') for body in bodies]
    arrays.append(normalize_latex(r'\begin{array}{l}\begin{array}{cc}1&2\end{array}\\3\end{array}'))
    assert all(map(has_array, arrays))
    row_counts = set()
    for formula_index, donor_index in rng.integers(len(arrays), size=(200, 2)):
        formula = arrays[formula_index]
        result = rearrange_array(formula, arrays[donor_index], rng)
        assert is_well_formed(result)
        assert normalize_latex(' '.join(result)) == result
        assert result[0] == formula[0]
        assert result[-1] == formula[-1]
        row_counts.add(result.count('\\\\'))
    assert row_counts >= {2, 3, 4, 5, 6, 8}


def test_iter_formula_texts_reports_each_malformed_line_once(tmp_path):
    path = tmp_path / 'list'
    path.write_text('\\big\\frac x\n\\big\\begin{array}\n\\frac12\n')
    formulas = islice(iter_formula_texts(np.random.default_rng(0), path, use_arrays=True), 99)
    assert sum(isinstance(tokens_or_error, str) for _, tokens_or_error in formulas) == 2


def compute_stroke_centers(latex, seed):
    glyphs = dict.fromkeys(SYMBOLS, (SLASH_STROKES,))
    typesetter = InkTypesetter(glyphs, np.random.default_rng(seed))
    return [stroke.mean(0) for stroke in typesetter.typeset(normalize_latex(latex))]


@pytest.mark.parametrize('seed', range(20))
def test_ink_typesetter_follows_tex_layout(seed):
    base, subscript, superscript = compute_stroke_centers('2_x^2', seed)
    assert superscript[1] < base[1] < subscript[1]
    assert base[0] < min(superscript[0], subscript[0])
    bar, numerator, denominator = compute_stroke_centers(r'\frac{x}{2}', seed)
    assert numerator[1] < bar[1] < denominator[1]
    # Unmatched brackets neither drop nor duplicate a symbol.
    assert len(compute_stroke_centers(r'(x^{(2}=\sqrt[2]{x)}[({}^{2}x]', seed)) == 14


def test_synth_handwriting_uses_only_labeled_symbols(tmp_path):
    trace_groups = ''.join(
        f'<trace xml:id="t{index}">0 0, {index + 1} 9</trace><traceGroup><annotation type="truth">'
        f'{symbol}</annotation><traceView traceDataRef="#t{index}"/></traceGroup>'
        for index, symbol in enumerate(SYMBOLS)
    )
    command = ['data', 'synth', 'handwriting', '--ink', str(tmp_path), '--count', '30', '--out']
    (tmp_path / 'a.inkml').write_text('<ink><trace>0 0, 1 1</trace></ink>')
    with pytest.raises(SystemExit, match='no InkML file has a traceGroup labeled'):
        main([*command, str(tmp_path / 'store')])
    (tmp_path / 'b.inkml').write_text(f'<ink>{trace_groups}</ink>')
    assert main([*command, str(tmp_path / 'store')]) == 0
    labels = [normalize_latex(sample.label['latex']) for sample in Store(tmp_path / 'store')]
    assert len(labels) == 30
    assert set().union(*labels) <= {*SYMBOLS, '<', '{', '}', '^', '_', r'\frac'}
