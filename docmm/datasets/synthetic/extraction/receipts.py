"""Synthetic receipts, invoices and tickets, labeled with fields, lines and questions."""

import datetime
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from docmm.datasets.build import Entry
from docmm.datasets.synthetic.common.phrases import choose_item, fill_pattern
from docmm.datasets.synthetic.common.word_sampling import WordSampler, iter_entries_with_words
from docmm.datasets.synthetic.options import SynthesisOptions
from docmm.imaging import affine, degrade
from docmm.imaging.text_rendering import MONOSPACE_FONT_PATTERN, TextRenderer, sample_font_family
from docmm.io.samples import encode_sample
from docmm.structures import Box, Word
from docmm.structures.labels import FieldsLabel, Question, Sample
from docmm.structures.record import Value

# The alternatives in these strings are separated by `|`.
_COMPANY_SUFFIXES = (
    'Ltd|Ltd.|Inc.|LLC|GmbH|Sdn Bhd|Sdn. Bhd.|& Co|Trading|Enterprise|Market|Store|||'
)
_DATE_FORMATS = (
    '%d/%m/%Y|%d/%m/%Y|%d/%m/%Y|%d/%m/%y|%d-%m-%Y|%d-%m-%y|%d.%m.%Y|%Y-%m-%d|%m/%d/%Y|%m/%d/%y|'
    '%Y/%m/%d|%d %b %Y|%b %d, %Y|%d-%b-%Y|%d %B %Y|%B %d, %Y'
)
_TOTAL_LABELS = (
    'Total|Total|Total|Grand total|Total due|Amount due|Net total|Total incl. tax|To pay|'
    'Total payable|Balance due|Total amount'
)
_QUESTION_TEMPLATES = 'What is the {}?|' * 4 + (
    "Give the {}.|Find the {}|{}?|{}|What was the {}?|What's the {}?|Which {}?|Who is the {}?|"
    'Who was the {}?|How much is the {}?|What is the {} on this page?'
)
_STREET_TEMPLATES = '{} Street|{} Road|{} Avenue|{} Lane|Jalan {}|Taman {}|Rue {}'
_TITLES = {
    'receipt': 'Receipt|Tax invoice|Cash bill',
    'invoice': 'Invoice|Tax invoice',
    'ticket': 'Ticket|Boarding pass',
}
_DETAIL_KEYS = {
    'receipt': 'receipt no|cashier|table|till|member',
    'invoice': 'invoice no|customer|order no|account|terms',
    'ticket': 'ticket no|passenger|seat|platform|destination',
}
_OPTIONAL_KEYS = 'phone number|time|due date|subtotal|discount|service charge|tax|cash|change'

_FIELD_KEYS = ('company', 'address', 'date', 'total')
_NAME_VALUED_KEYS = ('cashier', 'customer', 'passenger', 'destination', 'terms')
_MISSING_FIELD_PROBABILITY = 0.08

type _Span = tuple[str, str | None]
"""A text, and the key of the field whose value it is, if any."""


def _choose_alternative(rng: np.random.Generator, alternatives: str) -> str:
    return choose_item(rng, alternatives.split('|'))


def _merge_words(words: list[Word]) -> Word:
    """Merge consecutive words of one line."""
    bbox = (*words[0].bbox[:2], *words[-1].bbox[2:])
    return Word.from_box(bbox, ' '.join(word.text for word in words))


class _ReceiptBuilder:
    """Draws a document from the top down.

    Attributes:
        y: The top of the current row, in pixels.
        lines: Each drawn line with its box.
        field_lines: For each field key, the lines of its value with their boxes.
    """

    def __init__(self, word_sampler: WordSampler, system_fonts: bool) -> None:
        rng = word_sampler.rng
        self.rng = rng
        self.word_sampler = word_sampler
        self.document_type = choose_item(rng, ('receipt', 'receipt', 'invoice', 'ticket'))
        name_pattern = choose_item(rng, ('', MONOSPACE_FONT_PATTERN))
        self.family = sample_font_family(rng, system_fonts, word_sampler.held_out, name_pattern)
        self.renderer = TextRenderer(self.family.regular, int(rng.integers(17, 24)), 0)
        is_invoice = self.document_type == 'invoice'
        column_count = rng.integers(50, 64) if is_invoice else rng.integers(38, 46)
        self.page_width = round(self.renderer.measure_width('0' * column_count))
        self.image = Image.new('L', (self.page_width, 90 * self.renderer.size), 255)
        self.canvas = ImageDraw.Draw(self.image)
        self.y = float(self.renderer.size)
        self.leading = rng.uniform(1.15, 1.6)
        self.is_uppercase = rng.random() < 0.5
        self.lines: list[Word] = []
        self.field_lines: dict[str, list[Word]] = {}

    def draw_page(self) -> None:
        """Draw all sections of the document on ``image``."""
        for draw_section in (self._draw_header, self._draw_details, self._draw_amounts):
            draw_section()
            self._draw_separator()
        for _ in range(self.rng.integers(3)):
            self._draw_row(' '.join(self.word_sampler.sample_words(4, 0.05)), align=0.5)

    def _sample_name(self, max_word_count: int = 2) -> str:
        word_count = self.rng.integers(max_word_count) + 1
        return ' '.join(self.word_sampler.sample_word().title() for _ in range(word_count))

    def _sample_code(self, *patterns: str) -> str:
        return fill_pattern(self.rng, choose_item(self.rng, patterns))

    def _sample_date(self) -> str:
        date = datetime.date(2005, 1, 1) + datetime.timedelta(int(self.rng.integers(11_000)))
        return date.strftime(_choose_alternative(self.rng, _DATE_FORMATS))

    def _sample_address(self) -> str:
        rng = self.rng
        number = self._sample_code('#', '##', '###', 'No. ##,', 'Lot #-##,')
        streets = [
            _choose_alternative(rng, _STREET_TEMPLATES).format(self._sample_name())
            for _ in range(rng.integers(1, 3))
        ]
        postal_code = fill_pattern(rng, '#####')
        address = f'{number} {", ".join(streets)}, {postal_code} {self._sample_name()}'
        address += choose_item(rng, ('', '.', f', {self._sample_name(1)}'))
        if rng.random() < 0.3:
            postal_code = self._sample_code('@@ #####', '@@# #@@')
            address = f'{number} {streets[0]}, {self._sample_name()}, {postal_code}'
        return address

    def _draw_spans(
        self, spans: list[_Span], align: float, renderer: TextRenderer | None = None
    ) -> None:
        """Draw ``spans`` as one line on the current row, without advancing ``y``."""
        renderer = renderer or self.renderer
        spans = [
            (renderer.normalize_text(text.upper() if self.is_uppercase else text), key)
            for text, key in spans
        ]
        line = ' '.join(text for text, _ in spans if text)
        if not line:
            return
        max_font_size = int(renderer.size * (self.page_width - 30) / renderer.measure_width(line))
        renderer = replace(renderer, size=min(renderer.size, max_font_size))
        words = renderer.draw(self.canvas, [line], (10, self.y), self.page_width - 20, align)
        self.lines.append(_merge_words(words))
        start = 0
        for text, key in spans:
            stop = start + len(text.split())
            if key and stop > start:
                self.field_lines.setdefault(key, []).append(_merge_words(words[start:stop]))
            start = stop

    def _advance_row(self, renderer: TextRenderer | None = None) -> None:
        self.y += self.leading * (renderer or self.renderer).size

    def _draw_row(
        self,
        text: str,
        key: str | None = None,
        align: float = 0,
        renderer: TextRenderer | None = None,
    ) -> None:
        self._draw_spans([(text, key)], align, renderer)
        self._advance_row(renderer)

    def _draw_labeled_value(
        self,
        label: str,
        value: str,
        key: str | None,
        is_right_aligned: bool,
        renderer: TextRenderer | None = None,
    ) -> None:
        if is_right_aligned:
            self._draw_spans([(label, None)], 0, renderer)
            self._draw_spans([(value, key)], 1, renderer)
        else:
            self._draw_spans([(label, None), (value, key)], 0, renderer)
        self._advance_row(renderer)

    def _draw_separator(self) -> None:
        if self.rng.random() < 0.6:
            y = self.y + 4
            self.canvas.line((10, y, self.page_width - 10, y), 0)
        self.y += self.rng.uniform(0.5, 1) * self.renderer.size

    def _draw_header(self) -> None:
        rng = self.rng
        alignments = (0, 0, 1) if self.document_type == 'invoice' else (0.5, 0.5, 0.5, 0)
        align = choose_item(rng, alignments)
        if rng.random() > _MISSING_FIELD_PROBABILITY:
            font_size = round(self.renderer.size * choose_item(rng, (1, 1, 1.2, 1.5)))
            path = choose_item(rng, (self.family.bold, self.family.regular))
            company = f'{self._sample_name(3)} {_choose_alternative(rng, _COMPANY_SUFFIXES)}'
            self._draw_row(company.strip(), 'company', align, TextRenderer(path, font_size, 0))
        if rng.random() < 0.4:
            self._draw_row(self._sample_code('(######-@)', 'Reg no: #######'), align=align)
        if rng.random() > _MISSING_FIELD_PROBABILITY + 0.3 * (self.document_type == 'ticket'):
            address = self._sample_address()
            for line in self.renderer.wrap(address, self.page_width * rng.uniform(0.5, 0.8)):
                self._draw_row(line, 'address', align)
        if rng.random() < 0.7:
            phone_number = fill_pattern(rng, '##-#### ####')
            self._draw_spans([('Tel:', None), (phone_number, 'phone number')], align)
            self._advance_row()

    def _draw_details(self) -> None:
        rng = self.rng
        self._draw_row(_choose_alternative(rng, _TITLES[self.document_type]), align=0.5)
        is_right_aligned = rng.random() < 0.4
        keys = ['date', 'due date', *_DETAIL_KEYS[self.document_type].split('|')]
        for key in rng.permutation(keys).tolist():
            if key == 'date' and rng.random() > _MISSING_FIELD_PROBABILITY:
                time = f'{rng.integers(24):02}:{rng.integers(60):02}'
                if rng.random() >= 0.6:
                    time = ''
                label = choose_item(rng, ('Date:', 'Date :', 'Date', 'Issued:', ''))
                self._draw_spans([(label, None), (self._sample_date(), 'date'), (time, 'time')], 0)
                self._advance_row()
            elif key != 'date' and rng.random() < (0.2 if key == 'due date' else 0.6):
                value = self._sample_code('##', '##@', '######', '@@-#####')
                if key == 'due date':
                    value = self._sample_date()
                elif key in _NAME_VALUED_KEYS:
                    value = self._sample_name()
                self._draw_labeled_value(f'{key.capitalize()}:', value, key, is_right_aligned)

    def _draw_amounts(self) -> None:
        rng = self.rng
        currency = self.renderer.normalize_text(choose_item(rng, ('', '', '', '$', 'RM', '€', '£')))
        separator_table = str.maketrans(',.', choose_item(rng, (',.', ',.', ',.', '.,')))
        is_integer_currency = rng.random() < 0.1  # such as rupiah and yen

        def draw_amount(
            label: str, amount: float, key: str | None = None, renderer: TextRenderer | None = None
        ) -> None:
            number = f'{round(amount * 1000, -2):,.0f}' if is_integer_currency else f'{amount:,.2f}'
            value = currency + number.translate(separator_table)
            self._draw_labeled_value(label, value, key, is_right_aligned=True, renderer=renderer)

        item_template = choose_item(rng, ('{} x {}', '{} {}', '{1}', '{1} x{0}'))
        item_count = 1
        if self.document_type != 'ticket':
            item_count = int(rng.integers(1, choose_item(rng, (5, 5, 10))))
        max_price_exponent = 3 if self.document_type == 'invoice' else 2
        subtotal = 0.0
        for _ in range(item_count):
            price = round(10 ** rng.uniform(-0.2, max_price_exponent), 2)
            quantity = choose_item(rng, (1, 1, 2, 3))
            draw_amount(item_template.format(quantity, self._sample_name()[:22]), quantity * price)
            subtotal += quantity * price
        self._draw_separator()

        total = subtotal
        if rng.random() < 0.6:
            label = choose_item(rng, ('Subtotal', 'Sub total', 'Sub-total'))
            draw_amount(label, subtotal, 'subtotal')
        for key, rate in (('discount', -0.1), ('service charge', 0.1), ('tax', 0.06)):
            if rng.random() < 0.4:
                adjustment = round(subtotal * rate, 2)
                draw_amount(key.capitalize(), adjustment, key)
                total += adjustment
        if rng.random() > _MISSING_FIELD_PROBABILITY:
            path = choose_item(rng, (self.family.bold, self.family.regular))
            label = _choose_alternative(rng, _TOTAL_LABELS) + choose_item(rng, ('', ':', ' :'))
            draw_amount(label, total, 'total', replace(self.renderer, path=path))
        if self.document_type == 'receipt' and rng.random() < 0.7:
            denomination = choose_item(rng, (1, 10, 50))
            cash = (total // denomination + 1) * denomination
            draw_amount('Cash', cash, 'cash')
            draw_amount('Change', cash - total, 'change')
        elif rng.random() < 0.4:
            draw_amount(choose_item(rng, ('Visa', 'Card', 'Debit', 'Paid')), total)


def generate_receipt(name: str, word_sampler: WordSampler, system_fonts: bool = True) -> Sample:
    """Generate a receipt, an invoice or a ticket.

    Args:
        name: The sample name.
        word_sampler: The source of words and of random numbers.
        system_fonts: Whether to include the system's fonts.

    Returns:
        A sample with a ``FieldsLabel``. The fields are the company, address, date and total. The
        questions cover every printed key, and up to three absent keys, which have no answer.
    """
    rng = word_sampler.rng
    builder = _ReceiptBuilder(word_sampler, system_fonts)
    builder.draw_page()
    font_size = builder.renderer.size
    image = np.asarray(builder.image)[: int(builder.y) + font_size]
    degradations = ((degrade.fade_foreground, 0.3), (degrade.add_creases, 0.2))
    rgb = degrade.apply_random_subset(degradations, np.dstack([image] * 3), rng, 0.7 * font_size)
    image, matrix = affine.rotate_image(rgb[..., 1], choose_item(rng, (0, rng.normal(0, 0.6))), 255)

    def get_boxes(key: str) -> list[Box]:
        return [affine.map_word(line, matrix).bbox for line in builder.field_lines.get(key, ())]

    values = {
        key: ' '.join(line.text for line in lines) for key, lines in builder.field_lines.items()
    }
    candidate_keys = '|'.join([_OPTIONAL_KEYS, *_DETAIL_KEYS.values()])
    extra_keys = [_choose_alternative(rng, candidate_keys) for _ in range(3)]
    questions = []
    for key in dict.fromkeys([*values, *extra_keys]):
        text = _choose_alternative(rng, _QUESTION_TEMPLATES).format(key)
        questions.append(Question(text, [values[key]] if key in values else [], get_boxes(key)))
    fields: dict[str, Value] = {key: values[key] for key in _FIELD_KEYS if key in values}
    field_boxes = {key: get_boxes(key) for key in fields}
    lines = [affine.map_word(line, matrix) for line in builder.lines]
    label = FieldsLabel(fields, field_boxes, questions, lines)
    return encode_sample(name, image, label.to_dict())


def iter_receipt_entries(options: SynthesisOptions) -> Iterator[Entry]:
    """Create the entries of the ``receipts`` kind.

    Args:
        options: The synthesis options.

    Returns:
        ``options.count`` entries.
    """
    return iter_entries_with_words(options, generate_receipt)
