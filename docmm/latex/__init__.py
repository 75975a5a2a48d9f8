"""LaTeX formulas as token sequences: symbols, normalization, grammar, MathML and rendering."""
