import pytest

from docmm.errors import DecodeError, LimitExceededError
from docmm.io.inkml import read_ink

DEFINITIONS = """<definitions>
<trace xml:id="a">1 1, 2 2, 3 3</trace>
<traceGroup xml:id="g"><trace>4 4, 5 5</trace><trace>6 6, 7 7</trace></traceGroup>
<traceView xml:id="v" traceDataRef="#a" from="2"/>
<trace>not a point</trace>
</definitions>"""
SWAPPED_CHANNELS = '<channel name="Y"/><channel name="X"/>'


def read_strokes(body):
    ink = read_ink(f'<ink xmlns="http://www.w3.org/2003/InkML">{body}</ink>'.encode())
    return [stroke.tolist() for stroke in ink.strokes]


@pytest.mark.parametrize(
    ('body', 'expected'),
    [
        ('<trace>9 9</trace>', [[9]]),
        ('<traceView traceDataRef="#a"/>' * 2, [[1, 2, 3]]),
        ('<traceGroup><traceView traceDataRef="g"/></traceGroup>', [[4, 5], [6, 7]]),
        ('<traceView traceDataRef="#v" to="1"/>', [[2]]),
        ('<traceView traceDataRef="#g" from="1:2" to="2:1"/>', [[5], [6]]),
        ('<traceView traceDataRef="#g" from="2:2" to="2:2"/>', [[7]]),
        ('<trace id="b">9 9</trace><traceView traceDataRef="b"/>', [[9]]),
    ],
)
def test_definitions_are_drawn_only_if_referenced(body, expected):
    assert [[x for x, _ in stroke] for stroke in read_strokes(DEFINITIONS + body)] == expected


@pytest.mark.parametrize(
    ('body', 'expected'),
    [
        ('<trace>1 2</trace>', [1, 2]),
        ('<trace contextRef="#c">1 2</trace>', [2, 1]),
        ('<traceGroup contextRef="#c"><trace>1 2</trace></traceGroup>', [2, 1]),
        ('<context contextRef="#c"/><trace>1 2</trace>', [2, 1]),
        ('<context traceFormatRef="#f"/><trace>1 2</trace>', [2, 1]),
    ],
)
def test_defined_trace_format_applies_only_if_referenced(body, expected):
    source = f'<inkSource><traceFormat xml:id="f">{SWAPPED_CHANNELS}</traceFormat></inkSource>'
    definitions = f'<definitions><context xml:id="c">{source}</context></definitions>'
    assert read_strokes(definitions + body) == [[expected]]


def test_invalid_references_raise_error():
    view = '<traceView traceDataRef="#g"/>'
    with pytest.raises(LimitExceededError, match='cyclic'):
        read_strokes(f'<definitions><traceGroup xml:id="g">{view}</traceGroup></definitions>{view}')
    with pytest.raises(DecodeError, match='traceView from: expected colon-separated indices'):
        read_strokes(DEFINITIONS + '<traceView traceDataRef="#a" from="0"/>')
