"""Random words, numbers, dates and sentences."""

import string
from collections.abc import Callable, Sequence

import numpy as np

_NOUNS = """
account age amount analysis area assets average balance baseline batch benefit branch budget cable
capacity cash category cell change charge city class client code company control cost country
credit customer date day debit delivery density department deposit depth description design device
discount dose duration education effect energy equipment error estimate event expenses factor fee
female filter frequency fund gene grade group growth health height hours income index insurance
interest interval inventory invoice item labour length level licence loan location loss maintenance
male margin market material mean median member method model month name network number office order
outcome output package patient payment period plan population position power pressure price product
profit project protein quality quantity quarter range rate ratio reference region rent report
response result revenue risk salary sales sample school score sector service share shipping site
size source species speed staff stage status stock study subscription supply support survey system
target tax temperature test time total transfer transport treatment trial type unit value variable
volume water week weight width year yield
""".split()  # noqa: SIM905
_ADJECTIVES = """
active adjusted annual available basic clinical current daily deferred direct early estimated
external final fixed foreign general gross high initial internal large local low major maximum
minimum monthly national negative net new normal observed operating other overall positive previous
primary private public regional relative rural secondary small social standard technical urban
""".split()  # noqa: SIM905
_STOP_WORDS = """
of of and and the the in in for to with by per from at or is are was not a on as
""".split()  # noqa: SIM905
_HELD_OUT_WORDS = """
about above across after again against along always among another answer around because before
began behind believe below between bridge bright brought building called carried certain children
church clear close coming common could course dark describe different does during earth eight enough
evening every example explain family father field figure follow forest found friend garden given
government great ground half happened having heavy himself history house however hundred island
journey just keep kitchen knew language later learn letter light little living looked making many
matter might minute morning mother mountain much music nature nearly never night nothing often only
open paper people perhaps picture place point possible quickly quite reached reason remember river
round second seemed several should simple since something sometimes spring station still story
street strong summer table taken their themselves there these things thought through together
toward travel turned under until usually valley village voice walked watched weather where which
while whole window winter without woman wonder working would writing yellow young
""".split()  # noqa: SIM905
_WEIGHTED_LETTERS = 'eeeeeetttttaaaaooooiiiinnnnsssrrrhhhllddccuummffppggwwyybbvkxjqz'
_MONTHS = 'Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec'.split()  # noqa: SIM905


def choose_item[T](rng: np.random.Generator, items: Sequence[T]) -> T:
    """Choose an item uniformly. Unlike ``rng.choice``, this preserves the item's type.

    Args:
        rng: The random generator.
        items: The candidates. Repeat an item to increase its probability.

    Returns:
        The chosen item.
    """
    return items[int(rng.integers(len(items)))]


def fill_pattern(rng: np.random.Generator, pattern: str) -> str:
    """Replace the placeholders of a pattern with random characters.

    Args:
        rng: The random generator.
        pattern: Text in which ``#`` stands for a digit and ``@`` for an uppercase letter.

    Returns:
        A string of the same length.
    """
    alphabets = {'#': string.digits, '@': string.ascii_uppercase}
    return ''.join(choose_item(rng, alphabets.get(char, char)) for char in pattern)


def sample_phrase(rng: np.random.Generator, min_word_count: int, max_word_count: int) -> str:
    """Sample a capitalized phrase that ends with a noun.

    Args:
        rng: The random generator.
        min_word_count: The minimum number of words.
        max_word_count: The maximum number of words, inclusive.

    Returns:
        The phrase.
    """
    word_count = int(rng.integers(min_word_count, max_word_count + 1))
    words = []
    for index in range(word_count):
        if index == word_count - 1:
            vocabularies = [_NOUNS]
        elif index == 0:
            vocabularies = [_NOUNS, _ADJECTIVES]
        else:
            vocabularies = [_NOUNS, _ADJECTIVES, _STOP_WORDS]
        words.append(choose_item(rng, choose_item(rng, vocabularies)))
    return ' '.join(words).capitalize()


def sample_sentences(rng: np.random.Generator, sentence_count: int) -> str:
    """Sample sentences of 6 to 18 words, some of which end with a citation.

    Args:
        rng: The random generator.
        sentence_count: The number of sentences.

    Returns:
        The sentences, joined by spaces.
    """
    sentences = []
    for _ in range(sentence_count):
        phrase = sample_phrase(rng, 6, 18)
        citation = choose_item(rng, ('', '', '', f' ({rng.integers(1, 2030)})'))
        sentences.append(f'{phrase}{citation}.')
    return ' '.join(sentences)


def sample_prose(rng: np.random.Generator, word_count: int, held_out: bool) -> str:
    """Sample running text with words, numbers and punctuation.

    Args:
        rng: The random generator.
        word_count: The number of words.
        held_out: Use the vocabulary reserved for test sets. Otherwise some words are random
            letters, so that a model learns characters and does not memorize the vocabulary.

    Returns:
        The words, joined by spaces.
    """
    words = []
    is_sentence_start = True
    for type_draw, format_draw in rng.random((word_count, 2)):
        if type_draw < 0.08:
            word = f'{10 ** rng.uniform(0, 4):,.{choose_item(rng, (0, 0, 1, 2))}f}'
        elif type_draw < 0.3:
            word = choose_item(rng, _STOP_WORDS)
        elif held_out:
            word = choose_item(rng, _HELD_OUT_WORDS)
        elif type_draw < 0.6:
            word = choose_item(rng, _NOUNS + _ADJECTIVES)
        else:
            indices = rng.integers(len(_WEIGHTED_LETTERS), size=rng.integers(2, 10))
            word = ''.join(_WEIGHTED_LETTERS[index] for index in indices)

        if format_draw > 0.97:
            word = word.upper()
        elif is_sentence_start or format_draw > 0.9:
            word = word.capitalize()
        is_sentence_start = format_draw < 0.08
        if is_sentence_start:
            word += '.'
        elif format_draw < 0.16:
            word += choose_item(rng, ',,,,;:')
        elif 0.5 < format_draw < 0.52:
            word = f'({word})'
        words.append(word)
    return ' '.join(words)


def make_value_sampler(rng: np.random.Generator, value_type: str) -> Callable[[], str]:
    """Make a sampler of values that have one random format, as in a table column.

    Args:
        rng: The random generator, which the sampler also uses.
        value_type: A key of ``samplers`` below, such as ``label``, ``money`` or ``date``.

    Returns:
        A function that returns a new value at each call.
    """
    max_exponent = rng.uniform(0.5, 4)
    precision = int(rng.integers(1, 4))
    variant = int(rng.integers(4))
    currency = choose_item(rng, ('$', '$ ', '', '', 'EUR '))
    length_scale = int(rng.integers(1, 5))
    flags = (('Yes', 'No', 'N/A'), ('x', '-'), ('<0.001', 'NS'), 'ABC')[variant]
    percent_sign = '%' if variant % 2 else ''

    def sample_number(exponent_offset: float = 0) -> float:
        min_exponent = max(max_exponent - 1.5, -0.5)
        return 10 ** rng.uniform(min_exponent + exponent_offset, max_exponent + exponent_offset)

    def sample_money() -> str:
        text = f'{sample_number(1):,.{(2, 2, 2, 0)[variant]}f}'
        if rng.random() < 0.12:
            return f'({text})' if variant % 2 else f'-{currency}{text}'
        return currency + text

    def sample_date() -> str:
        day, month, year = rng.integers((1, 1, 1990), (29, 13, 2031))
        return (
            f'{day:02}/{month:02}/{year}',
            f'{year}-{month:02}-{day:02}',
            f'{day} {_MONTHS[month - 1]} {year}',
            f'{_MONTHS[month - 1]} {day:02}',
        )[variant]

    def sample_code() -> str:
        letters = ''.join(string.ascii_uppercase[index] for index in rng.integers(26, size=variant))
        separator = '-' if variant > 1 else ''
        return f'{letters}{separator}{int(sample_number(2)):04}'

    def sample_interval() -> str:
        return f'{sample_number(-1):.2f} [{sample_number(-1.5):.2f}, {sample_number(-0.5):.2f}]'

    samplers = {
        'label': lambda: sample_phrase(rng, 1, length_scale + 1),
        'word': lambda: sample_phrase(rng, 1, 2 if length_scale > 2 else 1),
        'prose': lambda: sample_phrase(rng, 2, 5 * length_scale),
        'count': lambda: str(int(sample_number(-0.5))),
        'grouped': lambda: f'{int(sample_number(2)):,}'.replace(',', ' ' if variant == 0 else ','),
        'decimal': lambda: f'{sample_number(-1) * choose_item(rng, (1, 1, 1, -1)):.{precision}f}',
        'mean_std': lambda: f'{sample_number(-0.5):.1f} ± {sample_number(-1):.1f}',
        'frequency': lambda: f'{int(sample_number())} ({rng.uniform(0, 100):.1f}{percent_sign})',
        'interval': sample_interval,
        'percent': lambda: f'{rng.uniform(0, 100):.{precision - 1}f}%',
        'flag': lambda: choose_item(rng, flags),
        'money': sample_money,
        'date': sample_date,
        'code': sample_code,
    }
    return samplers[value_type]
