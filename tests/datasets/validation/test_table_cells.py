from docmm.datasets.validation.table import validate_cells


def test_sparse_header_without_boxed_body_cell_is_valid():
    header = {'row': 5, 'column': 0, 'header': True, 'bbox': [0, 50, 9, 59]}
    assert validate_cells([header], (100, 100)) == []
    (error,) = validate_cells([header, {'row': 1, 'column': 0, 'bbox': [0, 5, 9, 9]}], (100, 100))
    assert 'only leading rows can be headers' in error
