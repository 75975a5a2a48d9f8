import numpy as np
import pytest
from support import draw_grid

from docmm.imaging.text_segments import crop_segment, iter_text_segments, rotate_glyphs


@pytest.mark.parametrize('quarter_turns', range(4))
def test_segments_follow_text_axis(quarter_turns):
    gray = np.rot90(np.array(draw_grid()[0].convert('L')), quarter_turns)
    segments = list(iter_text_segments(gray))
    assert len(segments) >= 10
    assert np.mean([segment.is_vertical == quarter_turns % 2 for segment in segments]) > 0.9
    for segment in segments:
        height, width = crop_segment(gray, segment).shape
        assert width > height


def test_rotate_glyphs_rotates_each_cell():
    glyph = np.full((30, 30), 255, np.uint8)
    glyph[8:12, 2:28] = 0  # a horizontal stroke above the center
    line = np.pad(np.tile(glyph, 5), ((2, 2), (0, 0)), constant_values=255)
    is_stroke = rotate_glyphs(line, 1) == 0
    assert is_stroke.any(1).sum() > 20
    assert is_stroke.any(0).mean() < 0.2
