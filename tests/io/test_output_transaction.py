import itertools
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from docmm.io.inputs import InputFile
from docmm.io.manifests import iter_manifests
from docmm.io.output_paths import OutputDirectory
from docmm.io.output_transaction import OutputTransaction

OUTPUT_DIRECTORY = Path('out')


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    OUTPUT_DIRECTORY.mkdir()


def create_transaction(task='table', source='a.pdf'):
    input_file = InputFile(Path(source), Path(source).name)
    return OutputTransaction(OutputDirectory(OUTPUT_DIRECTORY, [input_file]), input_file, task)


def save_result(content, suffixes='json', **options):
    with create_transaction(**options) as transaction:
        for suffix in suffixes.split():
            transaction.stage_file(f'.{suffix}').write_text(content)
        return transaction.commit()


def read_outputs():
    return {path.name: path.read_text() for path in OUTPUT_DIRECTORY.glob('[!.]*')}


def test_rerun_replaces_result_and_deletes_stale_files():
    assert save_result('1', 'json xlsx table1.csv table2.csv page1.vis.png') == []
    (message,) = save_result('2', 'json table1.csv page2.vis.png')
    assert message.endswith('a.xlsx, a.table2.csv, a.page1.vis.png')
    assert read_outputs() == dict.fromkeys(['a.json', 'a.table1.csv', 'a.page2.vis.png'], '2')


def test_formats_of_unchanged_result_accumulate():
    save_result('1', 'json xlsx')
    Path('out/a.xlsx').write_text('edited')
    assert save_result('1', 'json md') == []
    assert read_outputs() == {'a.json': '1', 'a.md': '1', 'a.xlsx': 'edited'}


def test_unchanged_result_keeps_formats_after_its_json_is_deleted():
    save_result('1', 'json xlsx')
    Path('out/a.json').unlink()
    assert save_result('1') == []
    assert read_outputs() == {'a.json': '1', 'a.xlsx': '1'}


def test_user_file_beside_result_is_neither_replaced_nor_deleted():
    save_result('1')
    user_files = {'a.xlsx': 'user', 'a.table2.csv': 'user'}
    for name, content in user_files.items():
        (OUTPUT_DIRECTORY / name).write_text(content)
    assert save_result('2', 'json table1.csv') == []
    (message,) = save_result('3', 'json xlsx')
    assert message.startswith('saved as out/a.pdf.json, because a.xlsx exists')
    assert read_outputs() == user_files | {
        'a.json': '2',
        'a.table1.csv': '2',
        'a.pdf.json': '3',
        'a.pdf.xlsx': '3',
    }


@pytest.mark.parametrize('edited_name', ['a.json', 'a.md', 'a.xlsx'])
def test_edited_result_is_kept_whole(edited_name):
    save_result('1', 'json md xlsx')
    (OUTPUT_DIRECTORY / edited_name).write_text('x')
    previous = read_outputs()
    for content in '23':
        assert 'saved as out/a.pdf.json' in save_result(content, 'json md')[0]
        assert read_outputs() == previous | {'a.pdf.json': content, 'a.pdf.md': content}


@pytest.mark.parametrize('options', [{'task': 'spot'}, {'source': 'january/a.pdf'}])
def test_other_task_or_input_keeps_separate_result(options):
    for content in '12':
        save_result(content)
        save_result(f'other {content}', **options)
    assert read_outputs() == {'a.json': '2', 'a.pdf.json': 'other 2'}


def test_deleted_result_frees_its_name():
    Path('out/a.json').write_text('user')
    save_result('1')
    for name in read_outputs():
        (OUTPUT_DIRECTORY / name).unlink()
    assert save_result('2') == []
    assert read_outputs() == {'a.json': '2'}


@pytest.mark.parametrize('content', ['', '[]', '{"hashes": {".json": 1}, "base_name": "a"}'])
def test_invalid_manifest_owns_nothing(content):
    save_result('1')
    (manifest_path,) = OUTPUT_DIRECTORY.glob('.docmm/*.manifest')
    manifest_path.write_text(content)
    save_result('2')
    assert read_outputs() == {'a.json': '1', 'a.pdf.json': '2'}


def test_concurrent_runs_lose_no_result():
    def run_task(number):
        for _ in range(3):
            save_result(str(number), 'json md', task=f'task {number}')

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run_task, range(6)))
    outputs = read_outputs()
    assert sorted(outputs.values()) == sorted('012345' * 2)
    assert all(outputs[str(Path(name).with_suffix('.md'))] == outputs[name] for name in outputs)


def test_only_abandoned_staging_directories_are_deleted():
    abandoned_path = Path('out/.docmm/staging/killed/staged.json')
    abandoned_path.parent.mkdir(parents=True)
    abandoned_path.touch()
    with create_transaction('spot') as transaction:
        transaction.stage_file('.json').write_text('spot')
        save_result('table')
        transaction.commit()
    assert read_outputs() == {'a.json': 'table', 'a.pdf.json': 'spot'}
    assert not list(Path('out/.docmm/staging').iterdir())


@pytest.mark.parametrize('has_previous_result', [False, True])
def test_failure_at_each_step_leaves_consistent_files(monkeypatch, has_previous_result):
    suffixes = 'page2.vis.png json md table1.csv'
    for failing_step in itertools.count():
        shutil.rmtree(OUTPUT_DIRECTORY)
        if has_previous_result:
            save_result('old', 'json md xlsx table1.csv table2.csv page1.vis.png')
        steps = itertools.count()

        def inject_failure(function, steps=steps, failing_step=failing_step):
            def run_step(*args, **options):
                if next(steps) == failing_step:
                    raise OSError('no space left')
                return function(*args, **options)

            return run_step

        with monkeypatch.context() as patch:
            for name in ('replace', 'unlink', 'write_bytes'):
                patch.setattr(Path, name, inject_failure(getattr(Path, name)))
            try:
                save_result('new', suffixes)
                break
            except OSError:
                pass
        assert len(set(read_outputs().values())) <= 1
        save_result('new', suffixes)
        assert read_outputs() == {f'a.{suffix}': 'new' for suffix in suffixes.split()}
        assert [item.is_complete for item in iter_manifests(Path('out/.docmm'))] == [True]
    assert failing_step >= 8


@pytest.mark.parametrize('seed', range(5))
def test_random_runs_and_edits_lose_no_user_data(seed):
    rng = random.Random(seed)
    secondary_suffixes = ['md', 'table1.csv', 'table2.csv', 'page1.vis.png']
    user_files = {}
    latest_results = {}
    for step in range(40):
        if rng.random() < 0.3:
            name = f'{rng.choice(["a", "a.pdf"])}.{rng.choice(["json", *secondary_suffixes])}'
            name = rng.choice([name, *read_outputs()])
            user_files[name] = f'user {step}'
            (OUTPUT_DIRECTORY / name).write_text(user_files[name])
            latest_results.clear()
            continue
        task = rng.choice(['table', 'spot'])
        suffixes = ['json', *rng.sample(secondary_suffixes, rng.randrange(4))]
        save_result(str(step), ' '.join(suffixes), task=task)
        latest_results[task] = (str(step), len(suffixes))
        outputs = read_outputs()
        assert outputs.items() >= user_files.items()
        for content, file_count in latest_results.values():
            assert list(outputs.values()).count(content) == file_count


def test_output_directory_is_listed_once(monkeypatch):
    listed_paths = []
    iterdir = Path.iterdir
    monkeypatch.setattr(Path, 'iterdir', lambda path: listed_paths.append(path) or iterdir(path))
    inputs = [InputFile(Path(f'{number}.png'), f'{number}.png') for number in range(20)]
    directory = OutputDirectory(OUTPUT_DIRECTORY, inputs)
    for input_file in inputs:
        with OutputTransaction(directory, input_file, 'table') as transaction:
            transaction.stage_file('.json').touch()
            transaction.commit()
    assert len(read_outputs()) == 20
    assert [path.name for path in listed_paths if path.name != 'staging'] == ['out']
