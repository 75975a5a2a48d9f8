"""Adapters that expose OCR engines as recognizers of single text lines."""

from docmm.errors import OptionError
from docmm.processing.text_recognizer import TextRecognizer

DEFAULT_TEXT_RECOGNIZER = 'rapidocr'
TEXT_RECOGNIZER_NAMES = (
    'rapidocr, spotter[:WEIGHTS], tesseract[:LANGUAGES], mmocr:MODEL[,WEIGHTS] or none'
)


def build_text_recognizer(name: str, device: str | None = None) -> TextRecognizer | None:
    """Build a text recognizer, importing only its own engine.

    Args:
        name: One of the forms in ``TEXT_RECOGNIZER_NAMES``.
        device: The device of a spotter or an mmocr model. None selects one automatically.

    Returns:
        The recognizer, or None for the name ``none``.

    Raises:
        InputError: ``name`` is unknown, or its engine or weights cannot be loaded.
    """
    engine, _, argument = name.partition(':')
    if name == 'none':
        return None
    if name == 'rapidocr':
        from .rapidocr import RapidOCRRecognizer

        return RapidOCRRecognizer()
    if engine == 'spotter':
        from .spotter import SpotterRecognizer

        return SpotterRecognizer(argument or 'spotter', device)
    if engine == 'tesseract':
        from .tesseract import TesseractRecognizer

        return TesseractRecognizer(argument or 'eng')
    if engine == 'mmocr' and argument:
        from .mmocr import MMOCRRecognizer

        model, _, weights = argument.partition(',')
        return MMOCRRecognizer(model, weights or None, device)
    raise OptionError(f'reader must be {TEXT_RECOGNIZER_NAMES}, got {name!r}', option='reader')
