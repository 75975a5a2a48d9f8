import io
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.optim import OneCycleLR
from mmengine.runner import CheckpointLoader
from support import LGPMA_TINY

from docmm.cli import main
from docmm.errors import DecodeError, ModelError

DECODE_ERROR_PATTERN = r'^\S*checkpoint\.pth: the file is truncated, corrupt or not a [^\n]*$'
for_both_formats = pytest.mark.parametrize('use_zip', [True, False], ids=['zip', 'legacy'])


class PickledCall:
    """An object whose unpickling calls `function(*args)`."""

    def __init__(self, function, *args):
        self.function = function
        self.args = args

    def __reduce__(self):
        return self.function, self.args


def serialize_checkpoint(checkpoint, use_zip=True):
    stream = io.BytesIO()
    torch.save(checkpoint, stream, _use_new_zipfile_serialization=use_zip)
    return stream.getvalue()


def load_checkpoint_bytes(content, directory):
    path = directory / 'checkpoint.pth'
    path.write_bytes(content)
    return CheckpointLoader.load_checkpoint(str(path), 'cpu')


def make_zip_archive():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, 'w') as archive:
        archive.writestr('notes/readme.txt', 'text')
    return stream.getvalue()


@for_both_formats
def test_checkpoint_with_mmengine_state_loads(tmp_path, use_zip):
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    checkpoint = {
        'log': HistoryBuffer([1.0, 3.0], [1, 1]),
        'empty': np.zeros(0),
        'score': np.float64(0.5),
        'weights': torch.arange(3),
        'schedule': OneCycleLR(optimizer, eta_max=1.0, total_steps=10).state_dict(),
    }
    loaded = load_checkpoint_bytes(serialize_checkpoint(checkpoint, use_zip), tmp_path)
    assert loaded['log'].mean() == 2
    assert loaded['score'] == 0.5
    assert loaded['weights'].tolist() == [0, 1, 2]
    assert loaded['schedule']['total_steps'] == 10


@for_both_formats
def test_checkpoint_with_function_call_raises_model_error(tmp_path, use_zip):
    marker_path = tmp_path / 'executed'
    content = serialize_checkpoint({'x': PickledCall(Path.touch, marker_path)}, use_zip)
    with pytest.raises(ModelError, match='not on the allowlist'):
        load_checkpoint_bytes(content, tmp_path)
    assert not marker_path.exists()


def test_getattr_of_other_buffer_attribute_raises_model_error(tmp_path):
    content = serialize_checkpoint({'x': PickledCall(getattr, HistoryBuffer, '__init__')})
    with pytest.raises(ModelError, match='getattr'):
        load_checkpoint_bytes(content, tmp_path)


def test_stored_config_is_removed_from_metadata(tmp_path):
    content = serialize_checkpoint({'meta': {'config': 'raise SystemExit', 'epoch': 1}})
    assert load_checkpoint_bytes(content, tmp_path) == {'meta': {'epoch': 1}}


@for_both_formats
def test_truncated_checkpoint_raises_decode_error(tmp_path, use_zip):
    content = serialize_checkpoint({'x': torch.zeros(3000)}, use_zip)
    for byte_count in (*range(400), *range(400, len(content), 199)):
        with pytest.raises(DecodeError, match=DECODE_ERROR_PATTERN):
            load_checkpoint_bytes(content[:byte_count], tmp_path)


@pytest.mark.parametrize(
    'content',
    [
        b'hello\n',
        b'config\nvalues\n',
        b'<!DOCTYPE html><title>404</title>',
        b'version https://git-lfs.github.com/spec/v1\n',
        bytes(2048),
        pickle.dumps({'state_dict': {}}),
        make_zip_archive(),
    ],
    ids=['text', 'global-opcode', 'html', 'lfs-pointer', 'zeros', 'pickle', 'zip'],
)
def test_file_of_other_format_raises_decode_error(tmp_path, content):
    with pytest.raises(DecodeError, match=DECODE_ERROR_PATTERN):
        load_checkpoint_bytes(content, tmp_path)


def test_random_bytes_raise_decode_error(tmp_path):
    rng = random.Random(0)
    for first_byte in range(256):
        with pytest.raises(DecodeError, match=DECODE_ERROR_PATTERN):
            load_checkpoint_bytes(bytes([first_byte]) + rng.randbytes(600), tmp_path)


def test_command_reports_text_file_in_one_line(tmp_path):
    path = tmp_path / 'checkpoint.pth'
    path.write_text('hello\n')
    with pytest.raises(SystemExit, match=r'^error: \S*checkpoint\.pth: [^\n]*checkpoint$'):
        main(['export', str(LGPMA_TINY), str(path), '--out', str(tmp_path / 'a.safetensors')])
