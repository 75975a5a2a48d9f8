"""Box matching for table detection."""

from docmm.evaluation.functional.table_detection import count_matches

PRED_BOXES = [(0, 0, 10, 10), (0, 0, 10, 9), (20, 0, 30, 4)]


def test_ground_truth_box_is_matched_once():
    assert count_matches(PRED_BOXES, [(0, 0, 10, 10), (20, 0, 30, 10)], 0.5) == 1


def test_empty_box_list_has_no_matches():
    assert count_matches(PRED_BOXES, [], 0.5) == 0
    assert count_matches([], PRED_BOXES, 0.5) == 0
