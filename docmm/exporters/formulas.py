"""Formulas as LaTeX and MathML, with one line for the best hypothesis of each page."""

from collections.abc import Sequence

from docmm.latex.mathml import to_mathml
from docmm.structures.results import Formula, PageResult

from .base import Exporter


def _export_tex(results: Sequence[PageResult[list[Formula]]]) -> dict[str, bytes]:
    return {'.tex': ''.join(f'{result.content[0].latex}\n' for result in results).encode()}


def _export_mathml(results: Sequence[PageResult[list[Formula]]]) -> dict[str, bytes]:
    lines = (f'{to_mathml(result.content[0].tokens)}\n' for result in results)
    return {'.mathml': ''.join(lines).encode()}


FORMULA_EXPORTERS: dict[str, Exporter[list[Formula]]] = {
    'tex': _export_tex,
    'mathml': _export_mathml,
}
