"""Labeled documents re-rendered in their original layout with other fonts, names and numbers."""

import re
import string
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from docmm.datasets.build import Entry
from docmm.datasets.store import Store
from docmm.datasets.synthetic.common.phrases import choose_item
from docmm.datasets.synthetic.options import SynthesisOptions
from docmm.errors import LabelError, OptionError
from docmm.imaging import affine
from docmm.imaging.text_rendering import MONOSPACE_FONT_PATTERN, TextRenderer, sample_font_family
from docmm.io.pages import read_image
from docmm.io.samples import encode_sample
from docmm.structures import Box, Word
from docmm.structures.labels import FieldsLabel, Sample
from docmm.structures.record import Value, iter_leaves

_LINE_HEIGHT = 22  # pixels
_LETTER_CLASSES = (
    'AEIOU',
    'BCDGHKLMNPRSTBCDFGHJKLMNPQRSTVWXYZ',
    'aeiou',
    'bcdghklmnprstbcdfghjklmnpqrstvwxyz',
)
_CLASS_BY_LETTER = {letter: letters for letters in _LETTER_CLASSES for letter in letters}
# A short value with a digit is assumed to be a date, in which a word is a month and not a name.
_DATE_PATTERN = re.compile(r'(?=.*\d).{,18}')


class _TextSubstitution:
    """A random substitution of digits and words that is consistent within a document.

    It preserves the length of each word, and so the word's position in its line.
    """

    def __init__(self, label: FieldsLabel, rng: np.random.Generator) -> None:
        self.rng = rng
        texts = (text for _, text in iter_leaves(label.fields) if not _DATE_PATTERN.fullmatch(text))
        self.field_words = {word for text in texts for word in re.findall('[A-Za-z]{3,}', text)}
        digits = string.digits[1:]
        self.digit_table = str.maketrans(digits, ''.join(rng.permutation([*digits])))
        self.replacements: dict[str, str] = {}

    def _sample_replacement(self, word: str) -> str:
        probability = 0.55 if word in self.field_words else 0.05 * (len(word) > 5)
        if self.rng.random() > probability:
            return word
        return ''.join(choose_item(self.rng, _CLASS_BY_LETTER[letter]) for letter in word)

    def _replace_word(self, match: re.Match[str]) -> str:
        word = match[0]
        if word not in self.replacements:
            self.replacements[word] = self._sample_replacement(word)
        return self.replacements[word]

    def __call__(self, value: Value) -> Value:
        """Apply the substitution to every string in ``value``, recursively."""
        if isinstance(value, str):
            return re.sub('[A-Za-z]+', self._replace_word, value).translate(self.digit_table)
        if isinstance(value, dict):
            return {key: self(child) for key, child in value.items()}
        return value and [self(child) for child in value]


def _draw_text_in_box(
    page: np.ndarray,
    bbox: Box,
    text: str,
    renderer: TextRenderer,
    height_ratio: float,
    opacity: float,
) -> None:
    """Draw ``text`` in place, over the width of ``bbox`` and ``height_ratio`` of its height."""
    x1, y1, x2, y2 = np.rint(bbox).astype(int).clip(0)
    inset = round((y2 - y1) * (1 - height_ratio) / 2)
    patch = page[y1 + inset : y2 - inset, x1 + 1 : x2 - 1]
    if patch.size:
        coverage = cv2.resize(
            renderer.render_mask(text), patch.shape[::-1], interpolation=cv2.INTER_AREA
        )
        patch[:] = patch * (1 - coverage * np.float32(opacity / 255))


def generate_reprint(
    rng: np.random.Generator, name: str, system_fonts: bool, store: Store
) -> Sample:
    """Re-render the text of a random document. Its stamps, ruling lines and stains are preserved.

    Args:
        rng: The random generator.
        name: The sample name.
        system_fonts: Whether to include the system's fonts.
        store: An extraction store whose samples have labeled lines.

    Returns:
        A grayscale sample with a ``FieldsLabel``.

    Raises:
        LabelError: The chosen document has no labeled lines.
    """
    sample = store[int(rng.integers(len(store)))]
    label = FieldsLabel.from_dict(sample.label)
    if not label.lines:
        raise LabelError(f'{sample.name}: lines: expected at least 1 line to reprint, got 0')
    boxes = np.array([line.bbox for line in label.lines])
    line_height = max(np.median(boxes[:, 3] - boxes[:, 1]), 4)
    left, top = (boxes[:, :2].min(0) - rng.uniform(1, 6, 2) * line_height).clip(0).astype(int)
    right, bottom = (boxes[:, 2:].max(0) + rng.uniform(1, 6, 2) * line_height).astype(int)
    page = cv2.cvtColor(read_image(sample.image)[top:bottom, left:right], cv2.COLOR_RGB2GRAY)
    scale = _LINE_HEIGHT / line_height
    page, resize_matrix = affine.resize_image(page, scale, scale)
    crop_matrix = affine.make_scale_matrix(1, 1, (-left, -top))
    label = affine.map_fields_label(label, affine.compose_matrices(crop_matrix, resize_matrix))
    background_value = np.median(page[::4, ::4])
    for x1, y1, x2, y2 in np.rint([line.bbox for line in label.lines]).astype(int):
        page[max(y1 - 2, 0) : y2 + 2, max(x1 - 2, 0) : x2 + 2] = background_value

    substitute = _TextSubstitution(label, rng)
    height_ratio = min(rng.uniform(0.85, 1.2), 1)
    opacity = rng.uniform(0.5, 1)
    name_pattern = choose_item(rng, ('', MONOSPACE_FONT_PATTERN))
    family = sample_font_family(rng, system_fonts, held_out=False, name_pattern=name_pattern)
    title_case_probability = choose_item(rng, (0, 0.3, 0.9)) * label.caseless
    lines = [Word.from_box(line.bbox, substitute(line.text)) for line in label.lines]
    for line in lines:
        path = family.bold if rng.random() < 0.15 else family.regular
        renderer = TextRenderer(path, _LINE_HEIGHT + 2)
        text = line.text.title() if rng.random() < title_case_probability else line.text
        _draw_text_in_box(page, line.bbox, text, renderer, height_ratio, opacity)
    questions = [
        replace(question, answers=substitute(question.answers)) for question in label.questions
    ]
    label = replace(label, fields=substitute(label.fields), questions=questions, lines=lines)
    return encode_sample(name, page, label.to_dict())


def iter_reprint_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create the entries of the ``reprints`` kind.

    Args:
        options: The synthesis options.

    Returns:
        ``options.count`` entries.

    Raises:
        OptionError: ``options.like`` is not set.
    """
    if not options.like:
        raise OptionError(
            'kind reprints requires like, a store of documents with labeled lines', option='like'
        )
    return options.iter_entries(generate_reprint, store=Store(options.like, 'extraction'))
