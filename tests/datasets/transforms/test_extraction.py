"""The augmentations for field extraction."""

import numpy as np
import pytest

from docmm.datasets.transforms import BlankPage, RandomTextLineDrop
from docmm.imaging import affine
from docmm.structures import Word
from docmm.structures.labels import FieldsLabel, Question


def make_results(has_field_boxes=True):
    """Return a page with ten lines, whose pixel values and texts are their line numbers."""
    image = np.zeros((256, 64), np.uint8)
    lines = []
    for line_number in range(1, 11):
        top = 22 * line_number
        image[top : top + 12, 4:60] = line_number
        lines.append(Word.from_box((4, top, 60, top + 12), str(line_number)))
    questions = [Question('?', [line.text], [line.bbox]) for line in lines]
    boxes = {'total': [lines[6].bbox]} if has_field_boxes else {}
    label = FieldsLabel({'total': '7'}, boxes, questions, lines)
    return {'img': image, 'label': label.to_dict(), 'matrix': affine.make_scale_matrix(1, 1)}


@pytest.mark.parametrize('seed', range(10))
def test_line_drop_keeps_labels_aligned_with_image(seed):
    np.random.seed(seed)
    results = RandomTextLineDrop((0.8, 1))(make_results())
    image = results['img']
    label = FieldsLabel.from_dict(results['label'])
    assert len(image) < 256
    assert len(image) % 32 == 0
    assert set(map(str, np.unique(image))) == {'0', *(line.text for line in label.lines)}
    regions = [('7', *label.boxes['total'])]
    regions += [(line.text, line.bbox) for line in label.lines]
    regions += [(*question.answers, *question.boxes) for question in label.questions]
    for text, box in regions:
        x1, y1, x2, y2 = map(int, box)
        assert (image[y1:y2, x1:x2] == int(text)).all()


def test_line_drop_keeps_all_lines_of_multiline_box():
    np.random.seed(0)
    results = make_results()
    results['label']['boxes'] = {'total': [(4, 44, 60, 144)]}
    results = RandomTextLineDrop((1, 1))(results)
    ((x1, y1, x2, y2),) = np.int32(results['label']['boxes']['total'])
    assert np.unique(results['img'][y1:y2, x1:x2]).tolist() == [0, 2, 3, 4, 5, 6]


def test_line_drop_skips_page_without_field_boxes():
    results = RandomTextLineDrop((1, 1))(make_results(has_field_boxes=False))
    assert results['img'].shape == (256, 64)


def test_blank_page_has_no_fields_lines_or_answers():
    np.random.seed(0)
    label = FieldsLabel.from_dict(BlankPage(1)(make_results())['label'])
    assert (label.fields, label.boxes, list(label.lines)) == ({}, {}, [])
    assert [question.answers for question in label.questions] == [[]] * 10


def test_blank_page_with_zero_probability_keeps_label():
    assert BlankPage(0)(make_results())['label'] == make_results()['label']
