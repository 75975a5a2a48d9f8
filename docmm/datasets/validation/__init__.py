"""Label validation, with one module per task.

Every validator returns one-line error messages that start with the path of the invalid field.
"""

from docmm.structures.labels import Sample

from .enhance import validate_enhance_label
from .extraction import validate_extraction_label
from .formula import validate_formula_label
from .spotting import validate_spotting_label
from .table import validate_table_label
from .table_detection import validate_table_detection_label

_VALIDATORS = {
    'table': validate_table_label,
    'table-detection': validate_table_detection_label,
    'spotting': validate_spotting_label,
    'enhance': validate_enhance_label,
    'formula': validate_formula_label,
    'extraction': validate_extraction_label,
}


def validate_label(sample: Sample, task: str) -> list[str]:
    """Validate the label of a sample.

    Args:
        sample: The sample.
        task: The stored name of the task whose label schema applies.

    Returns:
        One message for each error. Empty if the label is valid.
    """
    if task not in _VALIDATORS:
        return [f'task: expected one of {", ".join(_VALIDATORS)}, got {task!r}']
    return _VALIDATORS[task](sample.label, (sample.width, sample.height))
