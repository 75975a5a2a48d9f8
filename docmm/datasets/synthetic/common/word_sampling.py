"""Text for training recognizers: vocabulary words, and the numbers and codes of documents."""

import string
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from docmm.datasets.build import Entry
from docmm.datasets.synthetic.options import SynthesisOptions
from docmm.errors import DecodeError
from docmm.io.text_files import read_text
from docmm.structures.labels import Sample

from .phrases import choose_item, fill_pattern, make_value_sampler, sample_prose

_VALUE_TYPES = """
count count grouped decimal mean_std frequency interval percent money money date date code
""".split()  # noqa: SIM905
_SYMBOLS = string.punctuation + '±−×≤≥°µ€£–•§©®’'
_DELIMITER_PAIRS = ('()', '()', '()', '()', '[]', '""', '""', "''", '“”', '{}', '<>')
_CASE_CONVERTERS: list[Callable[[str], str]] = [*[str] * 3, *[str.capitalize] * 2, *[str.upper] * 2]
_VALUE_PATTERNS = r"""
#/##/## ##/##/## ##/##/#### ##-##-## ###-#### ###-###-#### (###) ###/###-#### ##:## #:## ##:##:##
########## ######## ##### ####-## 19## 19## 20## #. ##. #) (#) (@) @. @. @.@. @ @## @@-###
@@@#### ##@ $#,###.## $##,### $#.## €##,## £#.## −#.## −## #–## #.#–#.## ±#.# ≤## ≥#.# ##°C ##µg
#×## ##% .## #/#
""".split()  # noqa: SIM905


def read_vocabulary(path: Path) -> list[str]:
    """Read a word list.

    Args:
        path: A text file of whitespace-separated words.

    Returns:
        The words in file order, normalized to NFC.

    Raises:
        DecodeError: The file contains no words.
    """
    words = unicodedata.normalize('NFC', read_text(path)).split()
    if not words:
        raise DecodeError(f'{path}: expected at least 1 word, got 0', option='words')
    return words


class WordSampler:
    """Samples words, numbers, codes and symbols.

    Args:
        rng: The random generator.
        vocabulary: Words in descending order of frequency. If it is empty, a few hundred built-in
            English words are used.
        held_out: Whether to use the vocabulary and the fonts reserved for test sets.
    """

    def __init__(
        self, rng: np.random.Generator, vocabulary: Sequence[str] = (), held_out: bool = False
    ) -> None:
        self.rng = rng
        self.vocabulary = vocabulary
        self.held_out = held_out

    def sample_word(self) -> str:
        """Sample from the vocabulary.

        Returns:
            A word with no added punctuation or capitalization.
        """
        rng = self.rng
        if self.held_out or not self.vocabulary:
            return sample_prose(rng, 1, self.held_out).strip('().,;:').lower()
        if rng.random() < 0.15:
            return choose_item(rng, self.vocabulary)
        # Zipf's law: a word's frequency is inversely proportional to its rank.
        rank = int(5 * (1 + len(self.vocabulary) / 5) ** rng.random() - 5)
        return self.vocabulary[rank]

    def _sample_string(self, alphabet: str) -> str:
        """Sample 1 to 7 characters of ``alphabet``."""
        indices = self.rng.integers(len(alphabet), size=self.rng.integers(1, 8))
        return ''.join(alphabet[index] for index in indices)

    def _sample_value(self) -> list[str]:
        """Sample a number, date, code, symbol or address, split at spaces."""
        rng = self.rng
        type_draw = rng.random()
        if type_draw < 0.35:
            sample_value = make_value_sampler(rng, choose_item(rng, _VALUE_TYPES))
            return sample_value().split()
        if type_draw < 0.8:
            return [fill_pattern(rng, choose_item(rng, _VALUE_PATTERNS))]
        if type_draw < 0.88:
            return [choose_item(rng, choose_item(rng, (_SYMBOLS, '&-#/=*:')))]
        if type_draw < 0.9:
            template = choose_item(rng, ('{}@{}.com', 'www.{}.{}', '{}_{}'))
            return [template.format(self.sample_word(), self.sample_word())]
        return [self._sample_string(string.ascii_letters + 2 * string.digits + _SYMBOLS)]

    def sample_words(
        self, word_count: int, value_probability: float = 0.15, punctuation_scale: float = 1.0
    ) -> list[str]:
        """Sample a sequence of words in one capitalization style.

        Args:
            word_count: The number of words.
            value_probability: The probability of a number, code or symbol in place of a word.
            punctuation_scale: A factor on the probability of punctuation.

        Returns:
            ``word_count`` words.
        """
        rng = self.rng
        words: list[str] = []
        convert_case = choose_item(rng, _CASE_CONVERTERS)
        while len(words) < word_count:
            type_draw, punctuation_draw = rng.random(2)
            if type_draw < value_probability:
                words += self._sample_value()
                continue
            if type_draw > 0.96:
                word = self._sample_string(string.ascii_letters)
            else:
                word = self.sample_word()
            word = convert_case(word.capitalize() if rng.random() < 0.15 else word)
            punctuation_draw /= punctuation_scale
            if punctuation_draw < 0.16:
                word += choose_item(rng, ',,,,,,......:::::;?!)-')
            elif punctuation_draw < 0.19:
                left, right = tuple(choose_item(rng, _DELIMITER_PAIRS))
                word = choose_item(rng, (left + word + right, left + word, word + right))
            elif punctuation_draw < 0.22:
                compound_suffixes = [separator + self.sample_word() for separator in '--/']
                word += convert_case(choose_item(rng, ("'s", '(s)', *compound_suffixes)))
            words.append(word)
        return words[:word_count]


def iter_entries_with_words(
    options: SynthesisOptions, generate: Callable[[str, WordSampler, bool], Sample]
) -> Iterator[Entry]:
    """Create the entries of a generator that takes a :class:`WordSampler`.

    Args:
        options: The synthesis options. ``words`` supplies the vocabulary.
        generate: Called as ``generate(name, word_sampler, system_fonts)``. It uses the sampler's
            random generator.

    Returns:
        ``options.count`` entries.
    """
    vocabulary = read_vocabulary(options.words) if options.words else ()

    def generate_sample(rng: np.random.Generator, name: str, system_fonts: bool) -> Sample:
        return generate(name, WordSampler(rng, vocabulary, options.held_out), system_fonts)

    return options.iter_entries(generate_sample)
