"""Parsing and rasterization of InkML pen strokes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from docmm.errors import DecodeError, LimitExceededError, UnsupportedFormatError

from .files import add_error_context, to_input_error
from .text_files import parse_xml

MAX_BYTES = 10_000_000
_MAX_COORDINATE = 1e15
# The limits on the expansion of references, which may be cyclic or grow exponentially.
_MAX_REFERENCE_DEPTH = 32
_MAX_REFERENCED_ELEMENTS = 100_000
_MAX_REFERENCED_POINTS = 5_000_000

# Rasterization sizes, in pixels.
_TARGET_STROKE_SIZE = 44  # The long side of a typical stroke.
_MAX_IMAGE_SIDE = 3000
_LINE_THICKNESS = 3
_MARGIN = 10
_SUBPIXEL_BITS = 4

_TRUTH_XPATH = "{*}annotation[@type='truth']"
_XML_ID_ATTRIBUTE = '{http://www.w3.org/XML/1998/namespace}id'
# An optional difference-order prefix, then a number or any other single character.
_VALUE_PATTERN = re.compile(r"""(?:([!'"])\s*)?(-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\S)""")

type _Channels = tuple[list[int], list[int]]
"""The indices and the signs of the X and Y channels."""
type _TraceData = np.ndarray | list[_TraceData]
"""The points of a trace, shape ``(n, 2)``, or the children of a group."""


@dataclass
class Ink:
    """The content of an InkML file.

    Attributes:
        strokes: ``(x, y)`` points in device units with y downward, each of shape ``(n, 2)``.
        truth: The file's ``truth`` annotation, if it has one.
        symbols: The label and the strokes of each labeled ``traceGroup``.
    """

    strokes: list[np.ndarray]
    truth: str | None
    symbols: Sequence[tuple[str, list[np.ndarray]]] = ()

    def draw(self) -> np.ndarray:
        """Rasterize the strokes, at a scale that is independent of the device units.

        Returns:
            A black-on-white uint8 image of shape ``(height, width)``.
        """
        points = np.concatenate(self.strokes or [np.zeros((1, 2))])
        origin = points.min(0)
        extent = np.ptp(points, axis=0)
        stroke_sizes = [np.ptp(stroke, axis=0).max() for stroke in self.strokes]
        typical_size = np.quantile(stroke_sizes or [0], 0.6)
        min_size = extent.max() * _TARGET_STROKE_SIZE / _MAX_IMAGE_SIDE
        scale = _TARGET_STROKE_SIZE / (max(typical_size, min_size) or 1)
        image = np.full((extent[::-1] * scale).astype(int) + 2 * _MARGIN, 255, np.uint8)
        polylines = []
        for stroke in self.strokes:
            # OpenCV draws a single-point stroke only if the point is repeated.
            vertices = (np.vstack([stroke, stroke[-1]]) - origin) * scale + _MARGIN
            polylines.append(np.rint(vertices * 2**_SUBPIXEL_BITS).astype(np.int32))
        return cv2.polylines(
            image, polylines, False, 0, _LINE_THICKNESS, cv2.LINE_AA, shift=_SUBPIXEL_BITS
        )


def _decode_channel(values: list[tuple[str, str]]) -> Iterator[float]:
    """Yield the absolute positions of one channel from its ``(prefix, text)`` values.

    A prefix sets the encoding of its value and the following ones: explicit (``!``), first
    difference (``'``) or second difference (``"``). The text ``*`` repeats the previous number.
    """
    encoding = '!'
    position = 0.0
    velocity = 0.0
    number = 0.0
    for prefix, text in values:
        encoding = prefix or encoding
        if text != '*':
            number = float(text)
        if encoding == '!':
            velocity = number - position
        elif encoding == "'":
            velocity = number
        else:
            velocity += number
        position += velocity
        yield position


def _parse_trace(text: str, channel_indices: list[int]) -> np.ndarray:
    """Return the ``(x, y)`` points of a ``<trace>``, shape ``(n, 2)``."""
    points = [_VALUE_PATTERN.findall(point) for point in text.split(',') if point.strip()]
    try:
        channels = [
            list(_decode_channel([point[index] for point in points])) for index in channel_indices
        ]
    except (ValueError, IndexError):
        raise DecodeError(
            f'a trace has a point that is not two numbers: {text.strip()!r:.60}'
        ) from None
    stroke = np.array(channels).T
    if not (np.abs(stroke) < _MAX_COORDINATE).all():
        raise DecodeError(
            f'trace coordinates must be finite and below {_MAX_COORDINATE:g} in magnitude, '
            f'got {np.abs(stroke).max():g}'
        )
    return stroke


def _get_tag(element: Element) -> str:
    return element.tag.rpartition('}')[2]


def _parse_trace_format(trace_format: Element) -> _Channels | None:
    channels = trace_format.findall('{*}channel')
    names = [channel.get('name') for channel in channels]
    if 'X' not in names or 'Y' not in names:
        return None
    indices = [names.index('X'), names.index('Y')]
    return indices, [-1 if channels[index].get('orientation') == '-ve' else 1 for index in indices]


def _select_range(data: _TraceData, first: list[int], last: list[int]) -> _TraceData:
    """Select an inclusive range. Each bound has a one-based index for each nesting level."""
    start = first[0] - 1 if first else 0
    selected = data[start : last[0] if last else None]
    if isinstance(selected, list) and selected:
        selected[-1] = _select_range(selected[-1], [], last[1:])
        selected[0] = _select_range(selected[0], first[1:], [])
    return selected


def _parse_range_bound(view: Element, attribute: str) -> list[int]:
    text = view.get(attribute, '').strip()
    if text and not re.fullmatch(r'[1-9]\d{0,8}(:[1-9]\d{0,8})*', text):
        raise DecodeError(
            f'traceView {attribute}: expected colon-separated indices from 1, got {text!r:.40}'
        )
    return [int(index) for index in text.split(':')] if text else []


def _iter_strokes(data: _TraceData) -> Iterator[np.ndarray]:
    if isinstance(data, list):
        for child in data:
            yield from _iter_strokes(child)
    elif len(data):
        yield data


class _InkDocument:
    """Resolves references. The content of ``<definitions>`` has no effect unless referenced."""

    def __init__(self, root: Element) -> None:
        self._elements_by_id = {
            identifier: element
            # A trace takes precedence, since CROHME files reuse its id for a group.
            for element in (*root.iter(), *root.iterfind('.//{*}trace'))
            if (identifier := element.get('id') or element.get(_XML_ID_ATTRIBUTE))
        }
        self._channels_by_element = {
            element: _parse_trace_format(element) for element in root.iterfind('.//{*}traceFormat')
        }
        declared_channels = list(filter(None, self._channels_by_element.values()))
        self._last_declared_channels = declared_channels[-1] if declared_channels else None
        self._channels_by_trace: dict[Element, _Channels | None] = {}
        self._points_by_trace: dict[Element, np.ndarray] = {}
        self._referenced_element_count = 0
        self._referenced_point_count = 0
        self._rendered_elements: list[Element] = []
        current_channels = None
        for child in root:
            if _get_tag(child) in ('context', 'traceFormat'):
                current_channels = self._find_channels(child) or current_channels
            elif _get_tag(child) == 'definitions':
                self._index_traces(child, None)
            elif _get_tag(child) != 'annotationXML':
                self._index_traces(child, current_channels)
                self._rendered_elements += child.iter()

    def _get_target(self, element: Element, attribute: str) -> Element | None:
        return self._elements_by_id.get(element.get(attribute, '').lstrip('#'))

    def _find_channels(self, element: Element | None, depth: int = 0) -> _Channels | None:
        """Find the channels of a ``traceFormat``, an ``inkSource`` or a ``context``."""
        if element is None or depth > _MAX_REFERENCE_DEPTH:
            return None
        if element not in self._channels_by_element:
            self._channels_by_element[element] = None  # Terminates a cycle.
            sources = (
                element.find('{*}traceFormat'),
                self._get_target(element, 'traceFormatRef'),
                element.find('{*}inkSource'),
                self._get_target(element, 'inkSourceRef'),
                self._get_target(element, 'contextRef'),
            )
            candidates = (self._find_channels(source, depth + 1) for source in sources)
            self._channels_by_element[element] = next(filter(None, candidates), None)
        return self._channels_by_element[element]

    def _index_traces(self, root: Element, channels: _Channels | None) -> None:
        """Record the channels of each trace, which inherits the ``contextRef`` of its groups."""
        stack = [(root, channels)]
        while stack:
            element, channels = stack.pop()
            channels = self._find_channels(self._get_target(element, 'contextRef')) or channels
            if _get_tag(element) == 'trace':
                self._channels_by_trace[element] = channels
            stack += [(child, channels) for child in element]

    def _read_points(self, trace: Element) -> np.ndarray:
        if trace not in self._points_by_trace:
            text = '' if trace.get('type') == 'penUp' else trace.text or ''
            channels = self._channels_by_trace.get(trace)
            if not channels and len(_VALUE_PATTERN.findall(text.partition(',')[0])) > 2:
                channels = self._last_declared_channels  # The default format has only X and Y.
            indices, signs = channels or ([0, 1], [1, 1])
            self._points_by_trace[trace] = _parse_trace(text, indices) * signs
        return self._points_by_trace[trace]

    def _expand_element(self, element: Element, depth: int = 0) -> _TraceData:
        """Return the content of a ``trace``, a ``traceGroup`` or a ``traceView``."""
        self._referenced_element_count += 1
        if (
            depth > _MAX_REFERENCE_DEPTH
            or self._referenced_element_count > _MAX_REFERENCED_ELEMENTS
            or self._referenced_point_count > _MAX_REFERENCED_POINTS
        ):
            raise LimitExceededError(
                'traceView references are cyclic, or exceed the limit of '
                f'{_MAX_REFERENCE_DEPTH} levels, {_MAX_REFERENCED_ELEMENTS:,} elements or '
                f'{_MAX_REFERENCED_POINTS:,} points'
            )
        if _get_tag(element) == 'trace':
            points = self._read_points(element)
            self._referenced_point_count += len(points)
            return points
        if (target := self._get_target(element, 'traceDataRef')) is not None:
            return _select_range(
                self._expand_element(target, depth + 1),
                _parse_range_bound(element, 'from'),
                _parse_range_bound(element, 'to'),
            )
        return [
            self._expand_element(child, depth + 1)
            for child in element
            if _get_tag(child) in ('trace', 'traceGroup', 'traceView')
        ]

    def read_strokes(self) -> list[np.ndarray]:
        """Return the traces outside ``<definitions>``, and the definitions that views select."""
        rendered = set(self._rendered_elements)
        strokes: list[np.ndarray] = []
        strokes_by_content = {}  # Several views may select the same points.
        for element in self._rendered_elements:
            target = self._get_target(element, 'traceDataRef')
            if _get_tag(element) == 'trace':
                strokes += _iter_strokes(self._read_points(element))
            elif target is not None and target not in rendered:
                for stroke in _iter_strokes(self._expand_element(element)):
                    strokes_by_content[stroke.tobytes()] = stroke
        return [*strokes, *strokes_by_content.values()]

    def iter_symbols(self) -> Iterator[tuple[str, list[np.ndarray]]]:
        """Yield the label of each labeled ``traceGroup``, and the traces of its own views."""
        for group in self._rendered_elements:
            if _get_tag(group) == 'traceGroup' and (label := group.findtext(_TRUTH_XPATH)):
                views = group.iterfind('{*}traceView')
                targets = [self._get_target(view, 'traceDataRef') for view in views]
                data: _TraceData = [
                    self._read_points(target)
                    for target in targets
                    if target is not None and _get_tag(target) == 'trace'
                ]
                if strokes := list(_iter_strokes(data)):
                    yield label.strip(), strokes


def read_ink(content: bytes) -> Ink:
    """Parse InkML.

    Args:
        content: The content of an InkML file.

    Returns:
        Its labels and strokes, without pen-up traces, empty traces and unreferenced definitions.

    Raises:
        LimitExceededError: ``content`` is longer than ``MAX_BYTES``, or its references are cyclic.
        DecodeError: The XML or a trace is malformed.
        UnsupportedFormatError: The XML is not InkML.
    """
    if len(content) > MAX_BYTES:
        raise LimitExceededError(f'the InkML file exceeds the limit of {MAX_BYTES:,} bytes')
    with add_error_context('not valid InkML'):
        root = parse_xml(content)
    root_tag = _get_tag(root)
    if root_tag != 'ink':
        raise UnsupportedFormatError(
            f'not InkML: expected the root element <ink>, got <{root_tag:.40}>'
        )

    document = _InkDocument(root)
    return Ink(document.read_strokes(), root.findtext(_TRUTH_XPATH), list(document.iter_symbols()))


def read_ink_file(path: Path) -> Ink:
    """Read an InkML file.

    Args:
        path: The file.

    Returns:
        As for :func:`read_ink`.

    Raises:
        InputError: The file cannot be read or parsed. The message omits ``path``.
    """
    try:
        with path.open('rb') as stream:
            return read_ink(stream.read(MAX_BYTES + 1))
    except OSError as error:
        raise to_input_error(error) from None
