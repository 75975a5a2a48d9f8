"""Synthetic handwritten formulas, composed of the labeled symbols of InkML files."""

import itertools
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from docmm.datasets.build import Entry
from docmm.datasets.synthetic.common.phrases import choose_item
from docmm.datasets.synthetic.options import SynthesisOptions
from docmm.errors import InputError, LabelError, OptionError
from docmm.io.inkml import Ink, read_ink_file
from docmm.io.inputs import find_inputs
from docmm.io.samples import encode_sample
from docmm.latex import symbols
from docmm.latex.grammar import is_well_formed
from docmm.latex.normal_form import join_tokens
from docmm.structures.labels import FormulaLabel, Sample

from .ink_layout import InkTypesetter, Strokes
from .printed import iter_formula_texts
from .token_sampling import SYMBOL_CLASS_BY_TOKEN

_TOKENS_BY_INK_LABEL = {
    r'\lt': ['<'],
    r'\gt': ['>'],
    '.': ['.', r'\cdot'],
    r'\ldots': [r'\ldots', r'\cdots'],
}
_UNSIZED_DELIMITERS = {
    prefix + delimiter: delimiter
    for prefix in (r'\left', r'\right')
    for delimiter in symbols.DELIMITERS
}
_STRUCTURAL_TOKENS = ('{', '}', '^', '_', r'\frac')
_REQUIRED_SYMBOLS = ('-', '(', ')', 'x', '2')
_MAX_TOKEN_COUNT = 70
_RANDOM_FORMULA_PROBABILITY = 0.4  # when there is a formula list

type Glyphs = dict[str, list[Strokes]]


def read_glyphs(directory: Path) -> Glyphs:
    """Read every labeled symbol of a directory of InkML files. Unreadable files are skipped.

    Args:
        directory: The directory to search.

    Returns:
        The examples of each token, with the top left corner at the origin and a longer side of 1.

    Raises:
        LabelError: A required symbol has no example.
    """
    glyphs = defaultdict(list)
    for input_file in find_inputs([directory], ['.inkml']):
        with suppress(InputError):
            for label, strokes in read_ink_file(directory / input_file.name).symbols:
                points = np.concatenate(strokes)
                top_left = points.min(0)
                longer_side = np.ptp(points, axis=0).max() or 1
                for token in _TOKENS_BY_INK_LABEL.get(label, [label]):
                    glyphs[token].append([(stroke - top_left) / longer_side for stroke in strokes])
    if missing := [token for token in _REQUIRED_SYMBOLS if token not in glyphs]:
        raise LabelError(
            f'{directory}: no InkML file has a traceGroup labeled {missing[0]}', option='ink'
        )
    return dict(glyphs)


def _replace_missing_symbols(
    tokens: Sequence[str], available: Container[str], rng: np.random.Generator
) -> list[str] | None:
    """Replace each symbol that is not ``available`` with one of the same class.

    Returns:
        The tokens, or None if a symbol has no replacement or the result is empty, too long or
        malformed.
    """
    result: list[str] = []
    for token in tokens:
        if token in symbols.SPACES:
            continue
        token = _UNSIZED_DELIMITERS.get(token, token)
        if token not in available and token not in _STRUCTURAL_TOKENS:
            symbol_class = SYMBOL_CLASS_BY_TOKEN.get(token, ())
            candidates = [symbol for symbol in symbol_class if symbol in available]
            if not candidates:
                return None
            token = choose_item(rng, candidates)
        result.append(token)
    return result if 0 < len(result) <= _MAX_TOKEN_COUNT and is_well_formed(result) else None


def _render_sample(name: str, tokens: list[str], glyphs: Glyphs, seed: Sequence[int]) -> Sample:
    strokes = InkTypesetter(glyphs, np.random.default_rng(seed)).typeset(tokens)
    return encode_sample(name, Ink(strokes, None).draw(), vars(FormulaLabel(join_tokens(tokens))))


def iter_handwriting_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create the entries of the ``handwriting`` kind.

    A formula is skipped if the InkML files have no symbol of the class of one of its symbols.

    Args:
        options: The synthesis options.

    Yields:
        ``options.count`` entries. The variations of a listed formula are in its split group.

    Raises:
        OptionError: ``options.ink`` is not set.
    """
    if not options.ink:
        raise OptionError(
            'kind handwriting requires ink, a directory of InkML files with labeled symbols',
            option='ink',
        )
    rng = np.random.default_rng(options.seed)
    glyphs = read_glyphs(options.ink)
    candidates = iter_formula_texts(
        rng, options.formulas, use_arrays=False, random_probability=_RANDOM_FORMULA_PROBABILITY
    )
    formulas = (
        (name, tokens)
        for name, tokens_or_error in candidates
        if not isinstance(tokens_or_error, str)
        and (tokens := _replace_missing_symbols(tokens_or_error, glyphs, rng))
    )
    for index, (name, tokens) in enumerate(itertools.islice(formulas, options.count)):
        load = partial(_render_sample, name, tokens, glyphs, [options.seed, index])
        yield Entry(name, load, group=name.partition(',')[0])
