import json

import pytest
from support import TEXTS, draw_grid, get_text_rows, make_table_pdf

from docmm.cli import main


def test_directory_with_empty_file_reports_it_and_writes_other_outputs(tmp_path, capsys):
    (tmp_path / 'in/sub').mkdir(parents=True)
    draw_grid()[0].save(tmp_path / 'in/sub/reçu 1.PNG')
    (tmp_path / 'in/report.pdf').write_bytes(make_table_pdf(pages=4))
    (tmp_path / 'in/broken.jpg').touch()
    options = ['--format', 'xlsx,CSV, md,html,docx', '--pages', '1,4-', '--dpi', '100', '--vis']
    assert main(['table', str(tmp_path / 'in'), '--out', str(tmp_path / 'out'), *options]) == 1
    assert capsys.readouterr().err == f'{tmp_path / "in/broken.jpg"}: the file is empty\n'

    suffixes = ['json', 'xlsx', 'md', 'html', 'docx', 'table1.csv', 'page1.vis.png']
    expected_names = {
        f'{stem}.{suffix}' for stem in ('report', 'sub/reçu 1') for suffix in suffixes
    }
    output_paths = (path for path in tmp_path.glob('out/**/*.*') if '.docmm' not in path.parts)
    output_names = {str(path.relative_to(tmp_path / 'out')) for path in output_paths}
    assert output_names == expected_names | {'report.table2.csv', 'report.page4.vis.png'}
    result = json.loads((tmp_path / 'out/report.json').read_bytes())
    assert (result['schema'], result['source'], result['model']) == (1, 'report.pdf', 'split-merge')
    assert [
        (page['index'], page['width'], page['height'], page['warnings']) for page in result['pages']
    ] == [
        (0, 850, 1100, []),
        (3, 850, 1100, []),
    ]
    (table,) = result['pages'][1]['tables']
    assert table.keys() == {'bbox', 'score', 'html', 'cells'}
    assert get_text_rows(table['cells']) == TEXTS

    options = ['--format', 'csv', '--pages', '1', '--dpi', '100', '--out', str(tmp_path / 'out')]
    assert main(['table', str(tmp_path / 'in/report.pdf'), *options]) == 0
    assert [path.name for path in tmp_path.glob('out/*.csv')] == ['report.table1.csv']


def test_cropped_without_reader_returns_empty_cells(tmp_path):
    draw_grid()[0].save(tmp_path / 'a.png')
    options = ['--cropped', '--reader', 'none', '--model', 'lgpma']
    assert main(['table', str(tmp_path / 'a.png'), '--out', str(tmp_path), *options]) == 0
    (table,) = json.loads((tmp_path / 'a.json').read_bytes())['pages'][0]['tables']
    assert get_text_rows(table['cells']) == [[''] * 4] * 5


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (['--pages', '0'], 'count from 1'),
        (['--pages', '5-2'], 'is not like'),
        (['--format', 'pdf'], 'choose from'),
        (['--dpi', 'nan'], 'must be from'),
        (['--model', 'best'], 'lgpma, serum, split-merge'),
        (['--model', 'table-detector'], 'one for table is needed'),
        (['--device', 'gpu'], 'device gpu'),
    ],
)
def test_invalid_option_exits_with_message(tmp_path, capsys, options, message):
    with pytest.raises(SystemExit) as exit_info:
        main(['table', 'a.png', '--out', str(tmp_path), '--reader', 'none', *options])
    assert message in f'{exit_info.value}{capsys.readouterr().err}'
