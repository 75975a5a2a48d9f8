"""Verification of the Unicode mapping of PDF fonts, by OCR of a few words of each."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from docmm.processing.text_recognizer import TextRecognizer
from docmm.structures import Word

from .comparison import SIGNS, crop_word, find_substitutions, is_latin

_MIN_SCORE = 0.9
_MIN_CONCLUSIVE_SCORE = 0.98
_MAX_SAMPLE_COUNT = 4  # per font and region, in each of the two passes
_MAX_CACHED_FONTS = 2000
_LETTERS = 'letters'
# A ligature with a wrong mapping looks like this: "Na9onal", "informaRon".
_UNEXPECTED_CHARACTER = re.compile(r"(?<=[a-z])[^a-zß-ÿ\s.,:/'’_–—-](?=[a-z])")
_DIGIT_HOMOGLYPHS = {'O': '0', 'o': '0', 'I': '1', 'l': '1'}
_NUMBER = re.compile(r'[(+-]?[\d.,OoIl]*\d[\d.,OoIl]*[%)]?')


@dataclass
class FontStatus:
    """What OCR has established about one font.

    Attributes:
        checked_features: The digits and unexpected characters that were sampled, and ``letters``.
        wrong_characters: The characters that stand for another glyph.
        is_corrupt: Whether most of the mapping is wrong.
        is_unverified: Whether OCR can neither confirm nor replace its Latin text.
    """

    checked_features: set[str] = field(default_factory=set)
    wrong_characters: set[str] = field(default_factory=set)
    is_corrupt: bool = False
    is_unverified: bool = False


class _Sample(NamedTuple):
    text: str
    score: float
    substitutions: list[tuple[str, str]]

    @property
    def is_garbled(self) -> bool:
        return len(self.substitutions) >= max(2, len(self.text) / 2)

    @property
    def is_confident(self) -> bool:
        if is_latin(self.text):
            return self.score >= _MIN_SCORE
        # A recognizer reads a script that it lacks as similar Latin letters.
        return self.score >= _MIN_CONCLUSIVE_SCORE and len(self.text) > 2


def _find_digit_homoglyphs(text: str) -> set[str]:
    """Find the letters of a number that resemble digits, such as the O of ``92O.4O``."""
    return _DIGIT_HOMOGLYPHS.keys() & text if _NUMBER.fullmatch(text) else set()


def _find_digits_mapped_to_letters(
    text: str, ocr_text: str, font_words: Sequence[Word]
) -> list[tuple[str, str]]:
    """Find the letters of a number that OCR reads as a digit which no word of the font has."""
    return [
        (letter, digit)
        for letter in _find_digit_homoglyphs(text)
        if (digit := _DIGIT_HOMOGLYPHS[letter]) in ocr_text
        and letter not in ocr_text
        and not any(digit in word.text for word in font_words)
    ]


def _get_features(text: str) -> set[str]:
    features = {character for character in text if '0' <= character <= '9'}
    features |= _find_digit_homoglyphs(text)
    if len(text) > 2 and sum(character not in '0123456789.,%()-' for character in text) > 2:
        features.add(_LETTERS)
    return features.union(filter(is_latin, _UNEXPECTED_CHARACTER.findall(text)))


def _select_samples(words: Sequence[Word], status: FontStatus) -> list[Word]:
    """Greedily select short words that cover the features that have not been checked."""
    candidates = [(word, _get_features(word.text)) for word in words]
    samples: list[Word] = []
    while len(samples) < _MAX_SAMPLE_COUNT:
        candidates = [
            (word, unchecked)
            for word, features in candidates
            if (unchecked := features - status.checked_features)
        ]
        if not candidates:
            break
        # Recognition time is proportional to the length of a word, plus its padding.
        word, features = max(
            candidates,
            key=lambda item: (
                (len(item[1]) + 2 * (_LETTERS in item[1])) / (max(len(item[0].text), 4) + 3)
            ),
        )
        samples.append(word)
        status.checked_features |= features
    return samples


def _update_status(status: FontStatus, samples: list[_Sample]) -> None:
    confident = [sample for sample in samples if sample.is_confident]
    garbled_count = sum(sample.is_garbled for sample in confident)
    if garbled_count >= max(2, len(confident) / 2):
        status.is_corrupt = True
        return
    latin_samples = [sample for sample in samples if is_latin(sample.text)]
    is_illegible = [sample.is_garbled or sample.score < 0.5 for sample in latin_samples]
    status.is_unverified |= len(is_illegible) > 3 and np.mean(is_illegible).item() > 0.7
    confident = [sample for sample in confident if is_latin(sample.text)]
    counts = Counter(pair for sample in confident for pair in set(sample.substitutions))
    for pair, count in counts.items():
        character, ocr_character = pair
        occurrences = [sample for sample in confident if character in sample.text]
        sample = occurrences[0]
        is_implausible = sample.is_garbled or character in _UNEXPECTED_CHARACTER.findall(
            sample.text
        )
        if not (character.isalnum() or is_implausible):
            continue  # OCR consistently reads some symbols as letters, such as $ as S.
        is_wrong_digit = character.isdigit() and (ocr_character.isdigit() or ocr_character in SIGNS)
        is_conclusive = sample.score >= _MIN_CONCLUSIVE_SCORE and (is_wrong_digit or is_implausible)
        if count > len(occurrences) / 2 and (count > 1 or is_conclusive):
            status.wrong_characters.add(character)


class FontVerifier:
    """Checks fonts against the page. It caches the results, so a document's font is checked once.

    Attributes:
        statuses: By ``Word.font``.
    """

    def __init__(self) -> None:
        self.statuses: defaultdict[str, FontStatus] = defaultdict(FontStatus)

    def verify_fonts(
        self, image: np.ndarray, words: Sequence[Word], recognizer: TextRecognizer
    ) -> None:
        """Update ``statuses`` for the fonts of ``words``.

        Args:
            image: uint8 RGB.
            words: In pixels of ``image``.
            recognizer: Called for a first sample, and again if that contradicts the text layer.
        """
        if len(self.statuses) > _MAX_CACHED_FONTS:
            self.statuses.clear()
        words_by_font = defaultdict(list)
        for word in words:
            is_usable = word.font and word.score > 0 and word.text and not word.is_vertical
            if is_usable and not self.statuses[word.font].is_corrupt:
                words_by_font[word.font].append(word)
        samples: defaultdict[str, list[_Sample]] = defaultdict(list)

        def recognize_samples(selected: list[Word]) -> None:
            results = recognizer([crop_word(image, word) for word in selected]) if selected else []
            for word, (text, score) in zip(selected, results, strict=True):
                substitutions = find_substitutions(word.text, text)
                # One letter in a number is an OCR error, such as S for 5.
                if len(substitutions) == 1 and substitutions[0][1].isalpha():
                    substitutions = substitutions if any(map(str.isalpha, word.text)) else []
                font_words = words_by_font[word.font]
                substitutions += _find_digits_mapped_to_letters(word.text, text, font_words)
                samples[word.font].append(_Sample(word.text, score, substitutions))

        selected = []
        for font, font_words in words_by_font.items():
            selected += _select_samples(font_words, self.statuses[font])
        recognize_samples(selected)
        selected = []
        for font, font_samples in samples.items():
            disputed: set[str] = set()
            for sample in font_samples:
                if sample.is_confident or is_latin(sample.text):
                    disputed.update(pair[0] for pair in sample.substitutions)
                    disputed.update(sample.text if sample.score < 0.5 else '')
            sampled_texts = {sample.text for sample in font_samples}
            candidates = {
                word.text: word
                for word in words_by_font[font]
                if word.text not in sampled_texts and not disputed.isdisjoint(word.text)
            }
            texts = sorted(candidates, key=lambda text: abs(len(text) - 5))
            selected += [candidates[text] for text in texts[:_MAX_SAMPLE_COUNT]]
        recognize_samples(selected)
        for font, font_samples in samples.items():
            _update_status(self.statuses[font], font_samples)
