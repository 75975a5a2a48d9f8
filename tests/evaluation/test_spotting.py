"""The text spotting protocols and lexicons."""

import pytest

from docmm.errors import InputError
from docmm.evaluation.functional.spotting import count_words, read_lexicon, summarize_words
from docmm.structures import Word


def make_word(index, text, width=10):
    return Word.from_box((20 * index, 0, 20 * index + width, 10), text)


def test_scores_account_for_duplicates_incorrect_texts_and_ignored_regions():
    gt_words = [
        make_word(0, 'Total'),
        make_word(1, 'due'),
        make_word(2, ''),
        make_word(3, 'missed'),
    ]
    pred_words = [
        make_word(0, 'TOTAL'),
        make_word(1, 'dug'),
        make_word(1, 'due'),
        make_word(2, 'x', 4),
        make_word(3, 'missed', 5),
    ]
    scores = summarize_words([count_words(pred_words, gt_words), count_words([], [])])
    assert scores['detection_precision'] == 2 / 4
    assert scores['detection_recall'] == 2 / 3
    # 'dug' is matched first, so the correct 'due' is a false positive.
    assert scores['e2e_hmean'] == pytest.approx(2 / 7)


@pytest.mark.parametrize(
    ('gt_text', 'pred_text', 'end_to_end_counts', 'word_spotting_counts'),
    [
        ('(word)', 'word', [1, 1, 1], [1, 1, 1]),
        ('(word)', 'word)', [1, 1, 1], [1, 1, 0]),
        ('word', 'word.', [1, 1, 0], [1, 1, 0]),
        ('word.)', 'word', [1, 1, 0], [1, 1, 1]),
        ("Ann's", 'ann', [1, 1, 0], [1, 1, 1]),
        ('A4', 'A4', [1, 1, 1], [0, 0, 0]),
    ],
)
def test_text_comparison_follows_rule(gt_text, pred_text, end_to_end_counts, word_spotting_counts):
    pred_words = [make_word(0, pred_text)]
    gt_words = [make_word(0, gt_text)]
    assert count_words(pred_words, gt_words, 'end-to-end')[3:] == end_to_end_counts
    assert count_words(pred_words, gt_words, 'word-spotting')[3:] == word_spotting_counts


def test_lexicon_corrects_one_edit_and_drops_other_words(tmp_path):
    (tmp_path / 'voc_img_1.txt').write_bytes(b'\xef\xbb\xbfExit\r\nsale\r\n')
    lexicon = read_lexicon(tmp_path, 'img_1.jpg')
    gt_words = [make_word(0, 'EXIT'), make_word(1, 'SALE')]
    pred_words = [make_word(0, 'ex1t'), make_word(1, 'silo')]
    assert count_words(pred_words, gt_words, lexicon=lexicon) == [2, 2, 2, 1, 2, 1]


def test_non_utf8_lexicon_raises_error_with_file_name(tmp_path):
    (tmp_path / 'a.txt').write_bytes('café'.encode('cp1252'))
    with pytest.raises(InputError, match=r'a\.txt: .*UTF-8'):
        read_lexicon(tmp_path, 'a.jpg')


def test_self_intersecting_polygon_matches_and_zero_area_polygon_does_not():
    words = [Word((0, 0, 10, 10, 10, 0, 0, 10), 'a'), Word((30, 0, 30, 0, 30, 0), 'b')]
    assert count_words(words, words) == [2, 2, 1] * 2
