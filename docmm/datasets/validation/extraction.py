"""Validation of ``extraction`` labels."""

from typing import Any

from docmm.structures.labels import to_box_list

from .common import ImageSize, validate_box, validate_boxed_items


def _is_valid_question(question: Any) -> bool:
    if not isinstance(question, dict) or 'answers' not in question:
        return False
    return bool(str(question.get('question') or '').strip())


def validate_extraction_label(label: dict[str, Any], image_size: ImageSize) -> list[str]:
    """Validate an ``extraction`` label.

    Args:
        label: A serialized ``FieldsLabel``, in any form that its ``from_dict`` accepts.
        image_size: The size of the image.

    Returns:
        The error messages.
    """
    fields = label.get('fields')
    boxes = label.get('boxes', {})
    questions = label.get('questions', [])
    if not isinstance(fields, dict | None):
        return [f'fields: expected an object, got {fields!r:.40}']
    if not isinstance(boxes, dict):
        return [f'boxes: expected an object, got {boxes!r:.40}']
    if not isinstance(questions, list | tuple):
        return [f'questions: expected a list, got {questions!r:.40}']
    if fields is None and not (questions or label.get('lines') or label.get('unlabeled_questions')):
        return ['fields: missing; expected at least one of fields, questions and lines']

    errors = validate_boxed_items(label.get('lines', []), 'lines', 'text', str, image_size)
    for key, value in boxes.items():
        if value and key not in (fields or ()):
            errors.append(f'boxes.{key}: fields has no such key')
    if label.get('caseless', False) not in (False, True):
        errors.append(f'caseless: expected true or false, got {label["caseless"]!r:.40}')
    for index, text in enumerate(label.get('unlabeled_questions', ())):
        if not (isinstance(text, str) and text.strip()):
            errors.append(f'unlabeled_questions[{index}]: expected a question, got {text!r:.40}')
    boxes_by_field = {f'boxes.{key}': value for key, value in boxes.items()}
    for index, question in enumerate(questions):
        if _is_valid_question(question):
            boxes_by_field[f'questions[{index}].boxes'] = question.get('boxes')
        else:
            errors.append(f'questions[{index}]: expected an object with question and answers')
    for field, value in boxes_by_field.items():
        for box in to_box_list(value):
            errors += validate_box(box, field, image_size)
    return errors
