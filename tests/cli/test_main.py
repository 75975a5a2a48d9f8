import pytest

from docmm.cli import main
from docmm.cli.batch import PageRanges


@pytest.mark.parametrize(
    ('argv', 'expected'),
    [
        (['--help'], 'train the model of a config'),
        (['train', '--help'], '--auto-scale-lr'),
        (['test', '--help'], '--save-preds'),
        (['table', '--help'], '(default: 200)'),
        (['data', 'label', '--help'], '--least-score'),
    ],
)
def test_help_lists_options_of_command(capsys, argv, expected):
    with pytest.raises(SystemExit, match=r'^0$'):
        main(argv)
    assert expected in ' '.join(capsys.readouterr().out.split())


def test_page_ranges_contain_zero_based_indices():
    pages = PageRanges.parse('1, 3-4,8-')
    assert [index for index in range(10) if index in pages] == [0, 2, 3, 7, 8, 9]
