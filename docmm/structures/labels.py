"""The samples and labels that converters and generators produce, and that stores contain.

The keys that ``to_dict`` writes are part of the store format (``docs/data.md``). ``PairLabel`` and
``FormulaLabel`` are stored with ``vars``, so their attribute names are too.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from .record import Value, iter_leaves, normalize_field_key, normalize_field_value
from .table import Table
from .word import Box, Word, to_box


@dataclass
class Sample:
    """A labeled image.

    Attributes:
        name: Identifies the sample in messages and in the file names of visualizations.
        image: An encoded image, in any format that :func:`docmm.io.pages.read_image` reads.
        width: The width in pixels, after EXIF orientation is applied.
        height: The height in pixels, after EXIF orientation is applied.
        label: The serialized label. Its keys depend on the task.
    """

    name: str
    image: bytes
    width: int
    height: int
    label: dict[str, Any]


@dataclass
class TableLabel:
    """The label of the ``table`` task, whose images contain one table.

    Attributes:
        table: The cells, with their text boxes if the source has them.
        words: The words inside the table in reading order, if the source has them.
        html: The source's markup, with inline tags. It is the ground truth of official TEDS.
        has_header_labels: Whether the source labels header cells.
    """

    table: Table
    words: Sequence[Word] = ()
    html: str | None = None
    has_header_labels: bool = True

    def to_dict(self) -> dict[str, Any]:
        """Serialize the label.

        Returns:
            The value for ``Sample.label``.
        """
        return {
            'table': self.table.to_dict(),
            'words': [{'bbox': list(word.bbox), 'text': word.text} for word in self.words],
            'html': self.html,
            'marks_headers': self.has_header_labels,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Deserialize a label.

        Args:
            data: The output of :meth:`to_dict`.

        Returns:
            The label.
        """
        words = [Word.from_box(word['bbox'], word['text']) for word in data['words']]
        return cls(Table.from_dict(data['table']), words, data['html'], data['marks_headers'])


@dataclass
class PairLabel:
    """The label of the ``enhance`` task.

    Attributes:
        mode: One of ``MODES``. None for a clean page, which the training pipeline degrades.
        target: The encoded target image, of the same size as the input. None for a clean page.
        text: The transcription of the page, if it is known.
    """

    mode: str | None = None
    target: bytes | None = None
    text: str | None = None


@dataclass
class FormulaLabel:
    """The label of the ``formula`` task.

    Attributes:
        latex: The original LaTeX source. The training pipeline normalizes it.
        tokens: A public dataset's space-separated reference tokens, the ground truth for testing.
    """

    latex: str
    tokens: str | None = None


@dataclass
class WordsLabel:
    """The label of the ``spotting`` task.

    Attributes:
        words: Words in pixels of the image. One with empty text is an ignored region.
        is_partially_labeled: Whether some words are unlabeled. If so, the image trains only the
            recognizer and the backbone.
        caseless: Whether the transcriptions lack case information.
        is_pseudo_label: Whether a model produced the label.
    """

    words: Sequence[Word]
    is_partially_labeled: bool = False
    caseless: bool = False
    is_pseudo_label: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Serialize the label.

        Returns:
            The value for ``Sample.label``, with NFC-normalized text.
        """
        words = [
            {'polygon': list(word.polygon), 'text': unicodedata.normalize('NFC', word.text)}
            for word in self.words
        ]
        return {
            'words': words,
            'partial': self.is_partially_labeled,
            'caseless': self.caseless,
            'model_labelled': self.is_pseudo_label,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Deserialize a label.

        Args:
            data: The output of :meth:`to_dict`. The flags are optional. A word may have a ``bbox``
                instead of a ``polygon``, and a ``polygon`` may be a list of ``[x, y]`` pairs.

        Returns:
            The label, with stripped, NFC-normalized text.
        """
        words = []
        for word in data['words']:
            text = unicodedata.normalize('NFC', word['text'] or '').strip()
            if polygon := word.get('polygon'):
                words.append(Word(tuple(map(float, flatten_points(polygon))), text))
            else:
                words.append(Word.from_box(word['bbox'], text))
        return cls(
            words,
            data.get('partial', False),
            data.get('caseless', False),
            data.get('model_labelled', False),
        )


@dataclass
class Question:
    """A question about a page.

    Attributes:
        text: The question.
        answers: The accepted answers. Empty if the question is unanswerable.
        boxes: The boxes of the answer, if they are labeled.
    """

    text: str
    answers: list[str]
    boxes: list[Box]


def _parse_question(data: Mapping[str, Any]) -> Question:
    text = normalize_field_value(data['question']) or ''
    answers = normalize_field_value(data['answers'], 'answers')
    boxes = [to_box(box) for box in to_box_list(data.get('boxes'))]
    return Question(text, [answer for _, answer in iter_leaves(answers)], boxes)


@dataclass
class FieldsLabel:
    """The label of the ``extraction`` task. Boxes are in pixels of the image.

    Attributes:
        fields: The values by key. A missing key means that the page lacks that field. None if
            fields are not labeled.
        boxes: For some or all of the keys, one box for each text line of the value.
        questions: Questions with their answers.
        lines: Either all text lines of the page or none. Used for pretraining.
        caseless: Whether the transcriptions lack case information.
        unlabeled_questions: Questions whose answers are not published. They are neither trained
            on nor scored.
    """

    fields: dict[str, Value] | None = None
    boxes: dict[str, list[Box]] = field(default_factory=dict)
    questions: Sequence[Question] = ()
    lines: Sequence[Word] = ()
    caseless: bool = False
    unlabeled_questions: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Serialize the label.

        Returns:
            The value for ``Sample.label``, without blank lines.
        """
        questions = [
            {'question': question.text, 'answers': question.answers, 'boxes': question.boxes}
            for question in self.questions
        ]
        lines = [{'bbox': line.bbox, 'text': line.text} for line in self.lines if line.text.strip()]
        data: dict[str, Any] = {
            'fields': self.fields,
            'boxes': self.boxes,
            'questions': questions,
            'lines': lines,
            'caseless': self.caseless,
        }
        if self.unlabeled_questions:
            data['unlabeled_questions'] = list(self.unlabeled_questions)
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Deserialize a label.

        Args:
            data: The output of :meth:`to_dict`. Every key is optional, and a single answer or box
                is accepted instead of a list.

        Returns:
            The label, with normalized keys and values.
        """
        fields = None
        if data.get('fields') is not None:
            fields = normalize_field_value(data['fields']) or {}
        box_lists = {
            normalize_field_key(key): to_box_list(value)
            for key, value in data.get('boxes', {}).items()
        }
        questions = [_parse_question(question) for question in data.get('questions', ())]
        boxes = {
            key: list(map(to_box, box_lists[key])) for key in fields or () if box_lists.get(key)
        }
        lines = [
            Word.from_box(line['bbox'], normalize_field_value(line['text']) or '')
            for line in data.get('lines', ())
        ]
        unlabeled_questions = tuple(
            normalize_field_value(text) or '' for text in data.get('unlabeled_questions', ())
        )
        return cls(fields, boxes, questions, lines, bool(data.get('caseless')), unlabeled_questions)


def to_box_list(boxes: Any) -> list:
    """Convert a label's ``boxes`` value to a list, without validating the boxes.

    Args:
        boxes: None, one box or a sequence of boxes.

    Returns:
        A list of boxes.
    """
    if boxes is None:
        return []
    if isinstance(boxes, list | tuple) and all(isinstance(box, list | tuple) for box in boxes):
        return list(boxes)
    return [boxes]


def flatten_points(polygon: Sequence) -> Sequence:
    """Flatten a polygon that is given as points.

    Args:
        polygon: ``[[x1, y1], [x2, y2], ...]``. Any other sequence is returned unchanged.

    Returns:
        ``[x1, y1, x2, y2, ...]``.
    """
    if all(isinstance(point, list) and len(point) == 2 for point in polygon):
        return [coordinate for point in polygon for coordinate in point]
    return polygon
