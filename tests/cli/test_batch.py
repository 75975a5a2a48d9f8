import io
import json
import os

import pikepdf
from PIL import Image
from support import make_table_pdf

from docmm.apis import SpotInferencer
from docmm.cli import main


def test_skipped_files_are_counted_and_named(tmp_path, capsys):
    image = Image.new('RGB', (40, 30), 'white')
    for name in ('a.gif', 'b.JFIF', 'c.avif', 'd.jp2', 'e.ppm', '.hidden.png'):
        image.save(tmp_path / name)
    (tmp_path / 'notes.docx').write_text('notes')
    (tmp_path / '.DS_Store').touch()
    (tmp_path / 'link').symlink_to(tmp_path)
    os.mkfifo(tmp_path / 'pipe.png')
    for _ in range(2):  # The second run finds the results of the first.
        assert main(['spot', str(tmp_path), '--out', str(tmp_path / 'out')]) == 0
        captured = capsys.readouterr()
        assert captured.out.endswith(
            "results for 5 of 9 files; 4 skipped: '.hidden.png', 'link', 'notes.docx', 'pipe.png'\n"
        )
        assert 'notes.docx: skipped: not a supported file type' in captured.err


def test_page_that_runs_out_of_memory_is_named_and_others_are_saved(tmp_path, capsys, monkeypatch):
    predict_batch = SpotInferencer.predict_batch

    def predict_or_fail(self, pages, *args, **options):
        if any(page.index == 1 for page in pages):
            raise MemoryError
        return predict_batch(self, pages, *args, **options)

    monkeypatch.setattr(SpotInferencer, 'predict_batch', predict_or_fail)
    (tmp_path / 'a.pdf').write_bytes(make_table_pdf(pages=3))
    (tmp_path / 'b.pdf').write_bytes(make_table_pdf())
    assert main(['spot', str(tmp_path), '--out', str(tmp_path / 'out'), '--dpi', '30']) == 1
    captured = capsys.readouterr()
    assert 'a.pdf: page 2: out of memory' in captured.err
    assert 'results for 2 of 2 files; 1 incomplete' in captured.out
    pages = json.loads((tmp_path / 'out/a.json').read_text())['pages']
    assert [page['index'] for page in pages] == [0, 2]
    assert 'page 2: out of memory' in pages[-1]['warnings'][-1]


def test_password_option_opens_encrypted_pdf(tmp_path, capsys):
    with pikepdf.open(io.BytesIO(make_table_pdf())) as document:
        document.save(tmp_path / 'a.pdf', encryption=pikepdf.Encryption(user='user', owner='owner'))
    arguments = ['spot', str(tmp_path / 'a.pdf'), '--out', str(tmp_path / 'out'), '--dpi', '30']
    assert main(arguments) == 1
    assert 'needs a password (see --password)' in capsys.readouterr().err
    assert main([*arguments, '--password', 'user']) == 0
    arguments = ['data', 'label', str(tmp_path / 'a.pdf'), '--out', str(tmp_path / 'store')]
    assert main([*arguments, '--dpi', '72', '--password', 'user']) == 0
