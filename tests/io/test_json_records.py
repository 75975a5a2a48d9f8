import json
import random
import tracemalloc

import pytest

from docmm.errors import DecodeError, InputError, LimitExceededError
from docmm.io import json_records
from docmm.io.json_records import iter_json_records

SERIALIZERS = {
    'lines': lambda records, dump: '\n'.join(map(dump, records)),
    'trailing-commas': lambda records, dump: ''.join(f'{dump(item)},\n' for item in records),
    'concatenated-files': lambda records, dump: ''.join(f'\ufeff{dump(item)}' for item in records),
    'array': lambda records, dump: dump(records),
    'concatenated-arrays': lambda records, dump: dump(records[:1]) + dump(records[1:]),
}


@pytest.fixture
def read_records(tmp_path):
    def read_content(content):
        path = tmp_path / 'l'
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [
            (location, str(record) if isinstance(record, InputError) else record)
            for location, record in iter_json_records(path)
        ]

    return read_content


def generate_value(rng, depth):
    if depth and rng.random() < 0.6:
        items = [generate_value(rng, depth - 1) for _ in range(rng.randrange(4))]
        return items if rng.random() < 0.5 else {f'k{i}': item for i, item in enumerate(items)}
    text = ''.join(rng.choices('{}[],"\\\r\n é\u2028\x85😀', k=rng.randrange(9)))
    return rng.choice([text, text, None, True, -12.5e-9, 12345])


@pytest.mark.parametrize('layout', SERIALIZERS)
def test_records_are_independent_of_layout_and_chunk_boundaries(layout, read_records, monkeypatch):
    rng = random.Random(layout)
    for _ in range(100):
        monkeypatch.setattr(json_records, '_CHUNK_LENGTH', rng.randint(1, 40))
        records = [{'value': generate_value(rng, 3)} for _ in range(rng.randrange(5))]
        encoder = json.JSONEncoder(indent=rng.choice([None, 0, 2]), ensure_ascii=rng.random() < 0.5)
        text = SERIALIZERS[layout](records, encoder.encode)
        text = text.replace('\n', rng.choice(['\n', '\r\n', '\r', '\r\r\n']))
        assert [record for _, record in read_records(text)] == records


@pytest.mark.parametrize('indent', [None, 2])
def test_truncated_record_does_not_affect_others(indent, read_records):
    texts = [json.dumps({'id': index, 'a': [{'b': 'c'}]}, indent=indent) for index in range(3)]
    for index in range(3):
        for length in range(1, len(texts[index])):
            lines = [*texts[:index], texts[index][:length], *texts[index + 1 :]]
            records = [record for _, record in read_records('\n'.join(lines))]
            assert records.pop(index).startswith('not valid JSON')
            assert [record['id'] for record in records] == sorted({0, 1, 2} - {index})


def test_errors_name_location_and_cause(read_records):
    content = b'title\r  {"a": 1}\r{"a": "\xe9"}\r[1]\r{"a": 1, "a": 2}\r{"a":\r  x\r}\r{"a": 2}'
    assert read_records(content) == [
        ('l:1', 'not valid JSON: Expecting value at line 1, column 1'),
        ('l:2', {'a': 1}),
        ('l:3', 'the text is not UTF-8; save the file as UTF-8'),
        ('l:4', 'expected a JSON object, got list'),
        ('l:5', "duplicate key 'a' with different values"),
        ('l:6', 'not valid JSON: Expecting value at line 7, column 3 (skipped lines 6 to 8)'),
        ('l:9', {'a': 2}),
    ]
    assert read_records('[{},\n7]') == [
        ('l:1: [0]', {}),
        ('l:2: [1]', 'expected a JSON object, got int'),
    ]


@pytest.mark.parametrize(
    ('content', 'message'),
    [
        ('[{}, {}', 'has no closing ]'),
        ('[{}, {"a" 1}, {}]', r'l:1: \[1\]: not valid JSON: .* line 1, column 11'),
        ('{}\n{}\n'.encode('utf-16'), 'not UTF-8'),
    ],
)
def test_unreadable_file_raises_error(content, message, read_records):
    with pytest.raises(DecodeError, match=message):
        read_records(content)


def test_size_limit_applies_to_each_array_element(read_records, monkeypatch):
    monkeypatch.setattr(json_records, 'MAX_RECORD_BYTES', 100)
    assert len(read_records(json.dumps([{'a': 'x' * 80}] * 50))) == 50
    with pytest.raises(LimitExceededError, match='the record exceeds the limit of 100 bytes'):
        read_records(json.dumps([{'a': 'x' * 101}]))


def test_array_is_streamed(tmp_path):
    path = tmp_path / 'l'
    path.write_text(json.dumps([{'a': 'x' * 10_000}] * 1000))
    tracemalloc.start()
    try:
        assert sum(1 for _ in iter_json_records(path)) == 1000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()
