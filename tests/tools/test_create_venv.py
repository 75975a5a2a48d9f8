"""`tools/create_venv.sh`, with stub interpreters on the search path."""

import shutil
import subprocess

import pytest
from support import ROOT

EXPECTED_VERSION = (ROOT / '.python-version').read_text().strip()
# Prints its version for `-c`, and copies itself into the directory for `-m venv`.
STUB_INTERPRETER = """#!/bin/sh
if [ "$1" = -c ]; then echo {version}; exit; fi
[ "$3" = --clear ] || exit 1
rm -rf "$4"; mkdir -p "$4/bin"; touch "$4/pyvenv.cfg"; cp "$0" "$4/bin/python"; cp "$0" "$4/bin/pip"
"""


@pytest.fixture
def create_venv(tmp_path):
    bin_directory = tmp_path / 'bin'
    bin_directory.mkdir()
    for name in ('bash', 'cp', 'dirname', 'head', 'ls', 'mkdir', 'mktemp', 'rm', 'touch', 'tr'):
        (bin_directory / name).symlink_to(shutil.which(name))

    def run_script(interpreters, **variables):
        for name, version in interpreters.items():
            (bin_directory / name).write_text(STUB_INTERPRETER.format(version=version))
            (bin_directory / name).chmod(0o755)
        command = ['bash', ROOT / 'tools/create_venv.sh', tmp_path / 'venv']
        environment = {'PATH': str(bin_directory), 'HOME': str(tmp_path), **variables}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run_script


def test_venv_of_other_version_is_rebuilt_once(create_venv, tmp_path):
    interpreters = {'python3': '3.99', f'python{EXPECTED_VERSION}': EXPECTED_VERSION}
    assert create_venv(interpreters, PYTHON='python3').returncode == 0
    assert 'echo 3.99' in (tmp_path / 'venv/bin/python').read_text()
    assert create_venv(interpreters).returncode == 0
    assert f'echo {EXPECTED_VERSION}' in (tmp_path / 'venv/bin/python').read_text()
    (tmp_path / 'venv/installed').touch()
    assert create_venv(interpreters).returncode == 0
    assert (tmp_path / 'venv/installed').exists()


def test_missing_interpreter_is_reported(create_venv):
    process = create_venv({'python3': '3.99'})
    assert process.returncode == 1
    assert f'Python {EXPECTED_VERSION} was not found' in process.stderr


def test_directory_that_is_no_venv_is_kept(create_venv, tmp_path):
    (tmp_path / 'venv').mkdir()
    (tmp_path / 'venv/notes.txt').touch()
    assert 'not a virtual environment' in create_venv({'python3': EXPECTED_VERSION}).stderr
    assert (tmp_path / 'venv/notes.txt').exists()
