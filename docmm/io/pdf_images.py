"""Finds where and how a PDF page paints its images, by interpreting its content streams."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import pikepdf
from pikepdf import Matrix, Name, Rectangle

from docmm.errors import LimitExceededError

type ResourcePath = tuple[str, ...]
"""The names of nested form XObjects, from the page inward, optionally followed by an image's."""

UNIT_SQUARE = Rectangle(0, 0, 1, 1)

_MAX_FORM_DEPTH = 30
_MAX_OPERATOR_COUNT = 2_000_000  # Nested forms can repeat each other exponentially.
_CLIP_TOLERANCE = 1  # points
_FILL_OPERATORS = {'f', 'F', 'f*'}
_PAINT_OPERATORS = _FILL_OPERATORS | {'S', 's', 'B', 'B*', 'b', 'b*', 'sh'}
_TEXT_OPERATORS = {'Tj', 'TJ', "'", '"'}
_INVISIBLE_TEXT_MODES = (3, 7)
_WHITE_FILLS = ('1 g', '1 1 1 rg', '0 0 0 0 k')


def compute_area(box: Rectangle) -> float:
    """Return the area of ``box``, which is 0 for an empty intersection."""
    return max(box.width, 0) * max(box.height, 0)


def intersect_boxes(first: Rectangle, second: Rectangle) -> Rectangle:
    """Return the intersection of two boxes, which has no area if they are disjoint."""
    left = max(first.llx, second.llx)
    bottom = max(first.lly, second.lly)
    right = max(left, min(first.urx, second.urx))
    return Rectangle(left, bottom, right, max(bottom, min(first.ury, second.ury)))


def contains_box(outer: Rectangle, inner: Rectangle, tolerance: float) -> bool:
    """Return whether ``inner`` extends beyond ``outer`` by at most ``tolerance``."""
    return tolerance >= max(
        outer.llx - inner.llx, outer.lly - inner.lly, inner.urx - outer.urx, inner.ury - outer.ury
    )


@dataclass(eq=False)
class Placement:
    """One occurrence of an image XObject on a page.

    Attributes:
        image: The image.
        path: Its resource path.
        matrix: Maps the unit square to the page, in points.
        box: Its bounding box, within the page and the clipping rectangle.
        fill: The operator that sets a stencil mask's color, or None if that is not a device color.
        is_blended: Whether a blend mode, an alpha or a soft mask in the graphics state applies.
        is_partial: Whether it is clipped, or belongs to optional content.
        paint_count: The number of visible objects before it, other than image XObjects.
        has_content_below: Whether anything but a white background was painted before it.
        character_count: The number of bytes of visible text before it.
    """

    image: pikepdf.Object
    path: ResourcePath
    matrix: Matrix
    box: Rectangle
    fill: str | None
    is_blended: bool
    is_partial: bool
    paint_count: int
    has_content_below: bool
    character_count: int

    @property
    def size(self) -> tuple[int, int]:
        """The width and height in pixels."""
        return int(self.image.Width), int(self.image.Height)

    @property
    def is_stencil(self) -> bool:
        """Whether the image is a mask that is painted in the fill color."""
        return bool(self.image.get('/ImageMask', False))

    @property
    def is_transparent(self) -> bool:
        """Whether the image has a mask of any kind."""
        has_mask = any(key in self.image for key in ('/SMask', '/Mask'))
        return has_mask or self.is_stencil or bool(self.image.get('/SMaskInData', 0))


@dataclass
class PageContent:
    """A summary of what a page paints.

    Attributes:
        box: The visible region, in points.
        placements: The image XObjects, in painting order.
        used_names: The names of the XObjects that are painted, by the path of their resources.
        paint_count: The number of visible objects other than image XObjects.
        character_count: The number of bytes of visible text.
        inline_image_count: The number of images that are part of a content stream.
    """

    box: Rectangle
    placements: list[Placement] = field(default_factory=list)
    used_names: dict[ResourcePath, set[str]] = field(default_factory=lambda: defaultdict(set))
    paint_count: int = 0
    character_count: int = 0
    inline_image_count: int = 0


@dataclass
class _GraphicsState:
    clip: Rectangle
    matrix: Matrix = field(default_factory=Matrix)
    fill: str | None = '0 g'
    text_mode: int = 0
    is_blended: bool = False
    is_partial: bool = False

    def add_clip(self, box: Rectangle | None, matrix: Matrix) -> None:
        """Clip to ``box`` under ``matrix``. None is a path of another shape."""
        if box is None or ((matrix.b or matrix.c) and (matrix.a or matrix.d)):
            self.is_partial = True
        else:
            self.clip = intersect_boxes(self.clip, matrix.transform(box))


def _get_resource(resources: pikepdf.Object, category: str, name: pikepdf.Name) -> Any:
    entries = resources.get(category)
    return entries.get(name) if isinstance(entries, pikepdf.Dictionary) else None


def _enables_blending(parameters: Any) -> bool:
    return parameters is not None and (
        parameters.get('/ca', 1) < 1
        or parameters.get('/BM', Name.Normal) not in (Name.Normal, Name.Compatible)
        or isinstance(parameters.get('/SMask'), pikepdf.Dictionary)
    )


def _count_text_bytes(operand: Any) -> int:
    items = operand if isinstance(operand, pikepdf.Array) else [operand]
    return sum(len(bytes(item).strip()) for item in items if isinstance(item, pikepdf.String))


class _ContentInterpreter:
    def __init__(self, box: Rectangle) -> None:
        self.content = PageContent(box)
        self._has_content = False
        self._operator_count = 0

    def _record_paint(self, is_background: bool = False) -> None:
        self.content.paint_count += 1
        self._has_content |= not is_background

    def interpret_stream(
        self, owner: Any, resources: Any, path: ResourcePath, state: _GraphicsState, depth: int = 0
    ) -> None:
        """Interpret a page or a form, whose ``resources`` are at ``path``."""
        instructions = pikepdf.parse_content_stream(owner)
        self._operator_count += len(instructions)
        if depth > _MAX_FORM_DEPTH or self._operator_count > _MAX_OPERATOR_COUNT:
            raise LimitExceededError('its content is too complex')
        saved_states = []
        is_optional_by_section: list[bool] = []
        subpaths: list[Rectangle | None] = []
        for instruction in instructions:
            operator = str(instruction.operator)
            operands: Any = instruction.operands
            if operator == 'q':
                saved_states.append(replace(state))
            elif operator == 'Q' and saved_states:
                state = saved_states.pop()
            elif operator == 're':
                x, y, width, height = map(float, operands)
                subpaths.append(Matrix(width, 0, 0, height, x, y).transform(UNIT_SQUARE))
            elif operator == 'm':
                subpaths.append(None)
            elif operator in ('W', 'W*'):
                state.add_clip(subpaths[0] if len(subpaths) == 1 else None, state.matrix)
            elif operator == 'n' or operator in _PAINT_OPERATORS:
                subpaths = []
                if operator != 'n':
                    self._record_paint(operator in _FILL_OPERATORS and state.fill in _WHITE_FILLS)
            elif operator in ('BDC', 'BMC'):
                is_optional_by_section.append(operands[0] == Name.OC)
            elif operator == 'EMC' and is_optional_by_section:
                is_optional_by_section.pop()
            elif operator == 'Do':
                is_partial = state.is_partial or any(is_optional_by_section)
                xobject_state = replace(state, is_partial=is_partial)
                self._paint_xobject(operands[0], resources, path, xobject_state, depth)
            else:
                self._apply_operator(operator, operands, resources, state)

    def _apply_operator(
        self, operator: str, operands: Any, resources: Any, state: _GraphicsState
    ) -> None:
        if operator == 'cm':
            state.matrix = Matrix(*map(float, operands)) @ state.matrix
        elif operator in ('g', 'rg', 'k'):
            state.fill = ' '.join(
                [*(f'{round(float(value), 4):g}' for value in operands), operator]
            )
        elif operator in ('cs', 'sc', 'scn'):
            state.fill = None
        elif operator == 'gs':
            state.is_blended |= _enables_blending(
                _get_resource(resources, '/ExtGState', operands[0])
            )
        elif operator == 'Tr':
            state.text_mode = int(operands[0])
            state.is_partial |= state.text_mode > 3  # Glyphs are added to the clipping path.
        elif operator in _TEXT_OPERATORS and state.text_mode not in _INVISIBLE_TEXT_MODES:
            self.content.character_count += _count_text_bytes(operands[-1])
            self._record_paint()
        elif operator == 'INLINE IMAGE':
            self.content.inline_image_count += 1
            self._record_paint()

    def _paint_xobject(
        self, name: Any, resources: Any, path: ResourcePath, state: _GraphicsState, depth: int
    ) -> None:
        xobject = _get_resource(resources, '/XObject', name)
        if not isinstance(xobject, pikepdf.Stream):
            return
        self.content.used_names[path].add(str(name))
        state.is_partial |= '/OC' in xobject
        if xobject.get('/Subtype') == Name.Form:
            if '/Matrix' in xobject:
                state.matrix = Matrix(*map(float, xobject.Matrix)) @ state.matrix
            if '/BBox' in xobject:
                state.add_clip(Rectangle(pikepdf.Array(xobject.BBox)), state.matrix)
            if '/Resources' in xobject:  # Otherwise the form inherits them.
                resources = xobject.Resources
                path = (*path, str(name))
            self.interpret_stream(xobject, resources, path, state, depth + 1)
        elif xobject.get('/Subtype') == Name.Image:
            box = intersect_boxes(state.matrix.transform(UNIT_SQUARE), self.content.box)
            placement = Placement(
                image=xobject,
                path=(*path, str(name)),
                matrix=state.matrix,
                box=intersect_boxes(box, state.clip),
                fill=state.fill,
                is_blended=state.is_blended,
                is_partial=state.is_partial or not contains_box(state.clip, box, _CLIP_TOLERANCE),
                paint_count=self.content.paint_count,
                has_content_below=self._has_content,
                character_count=self.content.character_count,
            )
            self.content.placements.append(placement)
            self._has_content = True


def read_page_content(page: pikepdf.Page) -> PageContent:
    """Interpret the content of a page, including its form XObjects but not its annotations.

    Args:
        page: The page, with its inherited attributes.

    Returns:
        What it paints.

    Raises:
        LimitExceededError: Its forms are recursive, or it has too many operators.
    """
    box = intersect_boxes(Rectangle(page.mediabox), Rectangle(page.cropbox))
    interpreter = _ContentInterpreter(box)
    resources = page.obj.get('/Resources', pikepdf.Dictionary())
    interpreter.interpret_stream(page, resources, (), _GraphicsState(box))
    return interpreter.content
