"""Images of listed or random formulas, in several fonts and at several resolutions."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from docmm.datasets.build import Entry
from docmm.datasets.synthetic.common.phrases import choose_item
from docmm.datasets.synthetic.options import SynthesisOptions
from docmm.errors import InputError, LabelError
from docmm.imaging import affine
from docmm.io.samples import encode_sample
from docmm.io.text_files import decode_text, iter_numbered_lines
from docmm.latex.grammar import is_well_formed
from docmm.latex.normal_form import join_tokens, normalize_latex
from docmm.latex.render import MATHTEXT_FONTS, list_tex_fonts, render_mathtext, render_tex
from docmm.latex.symbols import SUPPORTED_TOKENS
from docmm.runtime.threads import get_cpu_count
from docmm.structures.labels import FormulaLabel, Sample

from .recombination import (
    has_array,
    rearrange_array,
    replace_subexpression,
    splice_formulas,
    stack_formulas,
)
from .token_sampling import FormulaSampler, substitute_symbols

_BATCH_SIZE = 200  # formulas per TeX process, all in one font
_RANDOM_FORMULA_PROBABILITY = 0.15  # when there is a formula list
_STACK_PROBABILITY = 0.05  # of an array whose rows are listed formulas
_REARRANGE_PROBABILITY = 0.12  # that a variation is a listed array with a new layout
_RECOMBINE_PROBABILITY = 0.7  # that any other variation combines two formulas
_MAX_RANDOM_TOKEN_COUNT = 120

type _NamedFormula = tuple[str, list[str]]
# An image, an error message, or a function that renders either when its entry is loaded.
type _ImageSource = np.ndarray | str | Callable[[], np.ndarray | str]


def _sample_random_formula(rng: np.random.Generator, use_arrays: bool) -> list[str]:
    while True:
        tokens = normalize_latex(FormulaSampler(rng, use_arrays).sample_formula(), False)
        if len(tokens) <= _MAX_RANDOM_TOKEN_COUNT:
            return tokens


def _parse_formula(line: bytes) -> list[str]:
    tokens = normalize_latex(decode_text(line), False)
    if unknown := set(tokens) - SUPPORTED_TOKENS:
        raise LabelError(f'unknown symbol {min(unknown)}')
    if not is_well_formed(tokens):
        raise LabelError('malformed LaTeX: a command has no argument, or a token is unexpected')
    return tokens


def _iter_variations(
    rng: np.random.Generator, formulas: list[_NamedFormula], use_arrays: bool
) -> Iterator[_NamedFormula]:
    """Cycle through ``formulas`` indefinitely, with recombination and symbol substitution."""
    arrays = [(name, tokens) for name, tokens in formulas if use_arrays and has_array(tokens)]
    for number, (name, tokens) in enumerate(itertools.cycle(formulas), 1):
        is_recombined = True
        if arrays and rng.random() < _REARRANGE_PROBABILITY:
            name, tokens = choose_item(rng, arrays)
            _, donor = choose_item(rng, arrays)
            tokens = rearrange_array(tokens, donor, rng)
        elif rng.random() < _RECOMBINE_PROBABILITY:
            recombine = choose_item(rng, (splice_formulas, splice_formulas, replace_subexpression))
            _, donor = choose_item(rng, formulas)
            tokens = recombine(tokens, donor, rng)
        else:
            is_recombined = False
        if not is_recombined or rng.random() >= 0.5:
            tokens = substitute_symbols(tokens, rng)
        yield f'{name}, variation {number}', tokens


def _sample_stack(rng: np.random.Generator, formulas: list[_NamedFormula]) -> list[str] | None:
    """Stack the shorter half of a few random formulas. Return None for fewer than two rows."""
    candidates = [choose_item(rng, formulas)[1] for _ in range(choose_item(rng, (4, 4, 6, 8)))]
    candidates = sorted((tokens for tokens in candidates if len(tokens) > 8), key=len)
    rows = candidates[: len(candidates) // 2]
    if len(rows) < 2:
        return None
    return stack_formulas([substitute_symbols(row, rng) for row in rows], rng)


def iter_formula_texts(
    rng: np.random.Generator,
    list_path: Path | None,
    use_arrays: bool,
    random_probability: float = _RANDOM_FORMULA_PROBABILITY,
) -> Iterator[tuple[str, list[str] | str]]:
    """Generate formulas indefinitely: each listed one once, shuffled, and then their variations.

    Args:
        rng: The random generator.
        list_path: A text file with one formula per line, or None for random formulas only.
        use_arrays: Whether to generate ``array`` environments.
        random_probability: The probability of a random formula in place of a listed one.

    Yields:
        A name, and the formula's tokens or the error message of an invalid line.
    """
    lines = list(iter_numbered_lines(list_path)) if list_path else []
    valid_formulas: list[_NamedFormula] = []

    def iter_listed_formulas() -> Iterator[tuple[str, list[str] | str]]:
        for index in rng.permutation(len(lines)):
            name, line = lines[index]
            try:
                tokens = _parse_formula(line)
            except InputError as error:
                yield name, str(error)
            else:
                valid_formulas.append((name, tokens))
                yield name, tokens
        yield from _iter_variations(rng, valid_formulas, use_arrays)

    listed_formulas = iter_listed_formulas()
    for index in itertools.count():
        should_stack = (
            use_arrays and len(valid_formulas) > 100 and rng.random() < _STACK_PROBABILITY
        )
        if should_stack and (stack := _sample_stack(rng, valid_formulas)):
            yield f'stack-{index}', stack
        elif rng.random() > random_probability and (formula := next(listed_formulas, None)):
            yield formula
        else:
            yield f'formula-{index}', _sample_random_formula(rng, use_arrays)


def _make_sample(name: str, tokens: list[str], source: _ImageSource, scale: float) -> Sample:
    image_or_error = source() if callable(source) else source
    if isinstance(image_or_error, str):
        raise LabelError(image_or_error)
    if image_or_error.min() == 255:
        raise LabelError('the rendered formula has no foreground pixels')
    image, _ = affine.resize_image(np.pad(image_or_error, 8, constant_values=255), scale, scale)
    return encode_sample(name, image, vars(FormulaLabel(join_tokens(tokens))))


def _make_entry(formula: tuple[str, list[str] | str], source: _ImageSource, scale: float) -> Entry:
    name, tokens_or_error = formula
    if isinstance(tokens_or_error, str):
        load = partial(_make_sample, name, [], tokens_or_error, scale)
    else:
        load = partial(_make_sample, name, tokens_or_error, source, scale)
    return Entry(name, load, group=name.partition(',')[0])


def _iter_images(future: Future[list[np.ndarray | str]]) -> Iterator[_ImageSource]:
    yield from future.result()


def iter_formula_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create the entries of the ``formulas`` kind.

    TeX renders them, mostly in its default font, if it is installed and ``options.system_fonts``
    is set. Otherwise matplotlib's mathtext does.

    Args:
        options: The synthesis options.

    Yields:
        ``options.count`` entries. The variations of a listed formula are in its split group.
    """
    rng = np.random.default_rng(options.seed)
    tex_fonts = list_tex_fonts() if options.system_fonts else []
    formulas = iter_formula_texts(rng, options.formulas, use_arrays=bool(tex_fonts))
    thread_count = get_cpu_count()
    pending_batches: deque[Iterator[Entry]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:  # Each thread waits for a TeX process.
        for batch in itertools.batched(itertools.islice(formulas, options.count), _BATCH_SIZE):
            token_lists = [[] if isinstance(formula, str) else formula for _, formula in batch]
            dpi = int(rng.integers(150, 250))
            if tex_fonts:
                font = choose_item(rng, tex_fonts) if rng.random() < 0.2 else ''
                inline = rng.random() < 0.05
                sources = _iter_images(executor.submit(render_tex, token_lists, font, dpi, inline))
            else:
                sources = iter(
                    [
                        partial(render_mathtext, tokens, choose_item(rng, MATHTEXT_FONTS), dpi)
                        for tokens in token_lists
                    ]
                )
            scales = [rng.uniform(90, 150) / dpi if rng.random() < 0.3 else 1 for _ in batch]
            pending_batches.append(map(_make_entry, batch, sources, scales))
            if len(pending_batches) > thread_count:
                yield from pending_batches.popleft()
        yield from itertools.chain.from_iterable(pending_batches)
