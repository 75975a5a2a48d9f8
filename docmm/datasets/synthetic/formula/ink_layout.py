"""Typesetting of formulas with handwritten glyphs.

The unit of length is the height of a digit. The baseline is at y = 0, and y increases downward.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from docmm.datasets.synthetic.common.phrases import choose_item
from docmm.latex import symbols

type Strokes = list[np.ndarray]
"""Polylines of ``(x, y)`` points, each of shape ``(point_count, 2)``."""

_MATH_AXIS = -0.42
# The top and bottom of symbols whose vertical extent differs from a digit's.
_VERTICAL_EXTENTS = {
    token: extent
    for tokens, extent in {
        r'a c e m n o r s u v w x z \alpha \sigma \pi \infty \cos': (-0.68, 0),
        r'g p q y \gamma \mu': (-0.65, 0.5),
        r'f j \beta \phi \log': (-1, 0.42),
        r'( ) [ ] \{ \} | /': (-1.1, 0.25),
        r'\sum': (-1.25, 0.35),
        r'\int': (-1.55, 0.7),
        r'\prime': (-0.8, 0),
        ',': (-0.15, 0.3),
    }.items()
    for token in tokens.split()
}
# The longer side and the vertical center of symbols that are not scaled by their height.
_CENTERED_METRICS = {
    **dict.fromkeys([*symbols.BINARY_OPERATORS, *symbols.RELATIONS], (0.7, _MATH_AXIS)),
    '.': (0.08, -0.03),
    r'\cdot': (0.08, _MATH_AXIS),
    r'\ldots': (1.1, -0.03),
    r'\cdots': (1.1, _MATH_AXIS),
    r'\rightarrow': (1.1, _MATH_AXIS),
}
# The probability that an operator's scripts are above and below it, as with TeX's \limits.
_LIMITS_PROBABILITIES = {r'\lim': 0.95, r'\sum': 0.85, r'\int': 0.3}


@dataclass
class _LayoutBox:
    """Strokes with their extent. The left edge is at x = 0."""

    strokes: Strokes
    width: float = 0
    top: float = 0
    bottom: float = 0

    def add_child(self, child: '_LayoutBox', x: float, y: float) -> None:
        """Add the strokes of ``child``, translated by ``(x, y)``, and update the extent."""
        self.strokes += [np.add(stroke, (x, y)) for stroke in child.strokes]
        self.width = max(self.width, x + child.width)
        self.top = min(self.top, y + child.top)
        self.bottom = max(self.bottom, y + child.bottom)


class InkTypesetter:
    """Typesets formulas with the random spacing and script size of one simulated writer.

    Args:
        glyphs: The examples of each token, with the top left corner at the origin and a longer
            side of 1.
        rng: The random generator.
    """

    def __init__(self, glyphs: Mapping[str, Sequence[Strokes]], rng: np.random.Generator) -> None:
        self.glyphs = glyphs
        self.rng = rng
        self.spacing = rng.uniform(0.1, 0.5)
        self.script_scale = rng.uniform(0.5, 0.8)

    def typeset(self, tokens: Sequence[str]) -> Strokes:
        """Typeset a formula.

        Args:
            tokens: A well-formed formula in the normal form, whose symbols are all in ``glyphs``.

        Returns:
            The strokes, in digit heights.
        """
        return self._typeset_row(deque(tokens), 1).strokes

    def _add_jitter(self, value: float, max_ratio: float = 0.3) -> float:
        return value * (1 + max_ratio * (2 * self.rng.random() - 1))

    def _sample_glyph(self, token: str) -> tuple[Strokes, float, float]:
        """Return a random example of ``token``, with its width and height."""
        strokes = choose_item(self.rng, self.glyphs[token])
        width, height = np.concatenate(strokes).max(0) + 1e-3
        return strokes, width, height

    def _typeset_symbol(
        self, token: str, size: float, extent: tuple[float, float] | None = None
    ) -> _LayoutBox:
        strokes, width, height = self._sample_glyph(token)
        if token in _CENTERED_METRICS and token != '/':
            longer_side, center_y = _CENTERED_METRICS[token]
            scale_x = scale_y = size * self._add_jitter(longer_side)
            top = size * center_y - height * scale_y / 2
        else:
            top, bottom = extent or [size * y for y in _VERTICAL_EXTENTS.get(token, (-1, 0))]
            scale_y = self._add_jitter(bottom - top, 0.15) / max(height, 0.25)
            scale_x = min(scale_y, 2.2 * size / max(height, 0.25))
            top = bottom - height * scale_y
        top += size * self._add_jitter(0.1, 1) - size * 0.1
        scaled_strokes = [stroke * (scale_x, scale_y) + (0, top) for stroke in strokes]
        return _LayoutBox(scaled_strokes, width * scale_x, top, top + height * scale_y)

    def _typeset_argument(self, tokens: deque[str], size: float) -> _LayoutBox:
        closing_token = '}' if tokens.popleft() == '{' else ']'
        return self._typeset_row(tokens, size, closing_token)

    def _typeset_fraction(self, tokens: deque[str], size: float) -> _LayoutBox:
        numerator = self._typeset_argument(tokens, self._add_jitter(0.9 * size, 0.1))
        denominator = self._typeset_argument(tokens, self._add_jitter(0.9 * size, 0.1))
        bar_width = max(numerator.width, denominator.width) + self._add_jitter(0.5 * size, 0.8)
        strokes, width, height = self._sample_glyph('-')
        scale_x = bar_width / width
        scale_y = min(scale_x, 0.18 * size / height)
        bar_top = _MATH_AXIS * size - height * scale_y / 2
        bar_strokes = [stroke * (scale_x, scale_y) + (0, bar_top) for stroke in strokes]
        box = _LayoutBox(bar_strokes, bar_width)
        numerator_y = -numerator.bottom - self._add_jitter(0.33 * size, 0.5)
        denominator_y = self._add_jitter(0.33 * size, 0.5) - denominator.top
        for child, y in ((numerator, numerator_y), (denominator, denominator_y)):
            x = self._add_jitter((bar_width - child.width) / 2)
            box.add_child(child, x, _MATH_AXIS * size + y)
        return box

    def _typeset_radical(self, tokens: deque[str], size: float) -> _LayoutBox:
        degree = self._typeset_argument(tokens, 0.5 * size) if tokens[0] == '[' else _LayoutBox([])
        radicand = self._typeset_argument(tokens, size)
        sign_width = self._add_jitter(0.75 * size)
        top = radicand.top - self._add_jitter(0.45 * size)
        bottom = radicand.bottom + 0.1 * size
        strokes, width, height = self._sample_glyph(r'\sqrt')
        # Only the overbar is stretched. It starts slightly to the right of the lowest point.
        points = np.concatenate(strokes)
        bar_start = np.clip(1.7 * points[points[:, 1].argmax(), 0], 0.05 * width, 0.7 * width)
        total_width = sign_width + radicand.width + self._add_jitter(0.2 * size, 1)
        sign_strokes = []
        for stroke in strokes:
            xs = np.interp(stroke[:, 0], (0, bar_start, width), (0, sign_width, total_width))
            ys = top + stroke[:, 1] * (bottom - top) / height
            sign_strokes.append(np.column_stack([xs, ys]))
        box = _LayoutBox(sign_strokes, total_width, top, bottom)
        box.add_child(radicand, sign_width + 0.1 * size, 0)
        box.add_child(degree, -0.1 * size, 0.7 * top + 0.3 * bottom)
        return box

    def _attach_scripts(
        self, base: _LayoutBox, base_token: str, tokens: deque[str], size: float
    ) -> _LayoutBox:
        """Consume any subscript and superscript at the start of ``tokens``."""
        scripts = {}
        while tokens and tokens[0] in ('^', '_'):
            operator = tokens.popleft()
            script_size = max(self._add_jitter(self.script_scale * size, 0.1), 0.35)
            scripts[operator] = self._typeset_argument(tokens, script_size)
        use_limits = self.rng.random() < _LIMITS_PROBABILITIES.get(base_token, 0)
        width = base.width
        if use_limits:
            width = max(child.width for child in (base, *scripts.values()))
        box = _LayoutBox([])
        box.add_child(base, (width - base.width) / 2, 0)
        for operator, script in scripts.items():
            x = width + self._add_jitter(0.12 * size, 1)
            spacing = self._add_jitter(0.25 * size, 0.6)
            if use_limits:
                x = self._add_jitter((width - script.width) / 2)
                if operator == '^':
                    y = base.top - script.bottom - spacing
                else:
                    y = base.bottom - script.top + spacing
            elif operator == '^':
                base_top = min(base.top, -0.7 * size)
                y = base_top + self._add_jitter(0.15 * size, 1.3) - 0.7 * script.bottom
            else:
                y = 0.7 * max(base.bottom, 0) - self._add_jitter(0.2 * size, 0.8) - script.top
            box.add_child(script, x, y)
        return box

    def _typeset_row(self, tokens: deque[str], size: float, closing_token: str = '') -> _LayoutBox:
        """Consume ``tokens`` up to ``closing_token``, or to the end of the enclosing group."""
        row = _LayoutBox([])
        while tokens:
            token = tokens[0]
            if token == closing_token:
                if token != ')':  # The caller typesets a closing parenthesis.
                    tokens.popleft()
                break
            if token == '}':  # The opening bracket is unmatched.
                break
            boxes = self._typeset_atom(tokens.popleft(), tokens, size)
            boxes[-1] = self._attach_scripts(boxes[-1], token, tokens, size)
            for box in boxes:
                spacing = self._add_jitter(self.spacing * size, 0.7)
                row.add_child(box, row.width + (spacing if row.strokes else 0), 0)
        return row

    def _typeset_atom(self, token: str, tokens: deque[str], size: float) -> list[_LayoutBox]:
        """Typeset ``token`` and consume its arguments or its parenthesized content."""
        if token in ('^', '_'):  # a script with an empty base
            tokens.appendleft(token)
            return [_LayoutBox([])]
        if token == '{':
            return [self._typeset_row(tokens, size, '}')]
        if token == r'\frac':
            return [self._typeset_fraction(tokens, size)]
        if token == r'\sqrt':
            return [self._typeset_radical(tokens, size)]
        if token != '(':
            return [self._typeset_symbol(token, size)]
        content = self._typeset_row(tokens, size, ')')
        top = min(content.top, -size) - 0.1 * size
        bottom = max(content.bottom, 0.1 * size) + 0.1 * size
        boxes = [self._typeset_symbol('(', size, (top, bottom)), content]
        if tokens and tokens[0] == ')':
            boxes.append(self._typeset_symbol(tokens.popleft(), size, (top, bottom)))
        return boxes
