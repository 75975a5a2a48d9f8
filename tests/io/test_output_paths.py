import numpy as np

from docmm.io.inputs import InputFile, find_inputs
from docmm.io.output_paths import OutputDirectory
from docmm.io.output_transaction import OutputTransaction


def choose_base_names(input_names, output_directory):
    """Save a JSON result for each input, and return its name without the suffix."""
    files = [
        InputFile(output_directory / str(index) / name, name)
        for index, name in enumerate(input_names)
    ]
    directory = OutputDirectory(output_directory, files)
    for index, input_file in enumerate(files):
        with OutputTransaction(directory, input_file, 'table') as transaction:
            transaction.stage_file('.json').write_text(str(index))
            transaction.commit()
    paths = {path.read_text(): path for path in output_directory.rglob('*.json')}
    return [
        paths[str(index)].relative_to(output_directory).with_suffix('').as_posix()
        for index in range(len(files))
    ]


def test_directories_are_searched_recursively_and_mirrored(tmp_path):
    for name in ('a.PNG', 'sub/é b.pdf', 'notes.txt', '._a.png', '.git/x.png', 'a.page1.vis.png'):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    input_names = [file.name for file in find_inputs([tmp_path, tmp_path / 'a.PNG'])]
    assert input_names == ['a.PNG', 'sub/é b.pdf']
    assert choose_base_names(input_names, tmp_path / 'out') == ['a', 'sub/é b']


def test_inputs_with_same_stem_keep_extension(tmp_path):
    base_names = choose_base_names(['a.png', 'A.pdf', 'b.v1.png', 'a.png'], tmp_path)
    assert base_names == ['a.png', 'A.pdf', 'b.v1', 'a.png-2']


def test_unrelated_file_with_same_stem_changes_base_name(tmp_path):
    (tmp_path / 'other.json').write_text('{"path": "january/other.png"}')
    (tmp_path / 'REPORT.docx').write_text('the original')
    assert choose_base_names(['other.png', 'report.pdf'], tmp_path) == ['other.png', 'report.pdf']


def test_unrelated_visualization_does_not_change_base_name(tmp_path):
    (tmp_path / 'a.page1.vis.png').touch()
    assert choose_base_names(['a.pdf'], tmp_path) == ['a']


def test_base_names_are_unique_ignoring_case(tmp_path):
    rng = np.random.default_rng(0)
    for trial in range(10):
        input_names = [
            '.'.join(rng.choice(['a', 'A', 'png', 'png-2'], rng.integers(1, 4))) for _ in range(8)
        ]
        base_names = choose_base_names(input_names, tmp_path / str(trial))
        assert len({name.casefold() for name in base_names}) == 8
