"""Validation of ``formula`` labels."""

from typing import Any

from docmm.errors import InputError
from docmm.latex.normal_form import normalize_latex
from docmm.structures.labels import FormulaLabel

from .common import ImageSize


def validate_formula_label(label: dict[str, Any], image_size: ImageSize) -> list[str]:
    """Validate a ``formula`` label.

    Args:
        label: A serialized ``FormulaLabel``.
        image_size: Unused.

    Returns:
        The error messages.
    """
    formula = FormulaLabel(**label)
    if not isinstance(formula.latex, str):
        return [f'latex: expected a string, got {formula.latex!r:.40}']
    if formula.tokens is not None:  # A published test label is scored even if it is malformed.
        return []
    try:
        return [] if normalize_latex(formula.latex) else ['latex: empty']
    except InputError as error:
        return [f'latex: {error}']
