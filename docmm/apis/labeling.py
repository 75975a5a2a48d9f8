"""Pseudo-labeling of unlabeled images for text spotting."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from docmm.datasets.build import Entry
from docmm.deploy.loading import load_backend
from docmm.errors import InputError, OptionError
from docmm.imaging.normalize import extract_foreground
from docmm.io.inputs import find_inputs
from docmm.io.pages import Page, read_pages
from docmm.io.samples import encode_sample
from docmm.ocr import build_text_recognizer
from docmm.processing.spotting.predictor import spot_pages
from docmm.structures import Word
from docmm.structures.labels import Sample, WordsLabel

from .legibility import make_page_legible


def _wrap_angle(degrees: float) -> float:
    """Reduce an angle modulo 180 degrees to [-90, 90)."""
    return (degrees + 90) % 180 - 90


def _rectify_word(image: np.ndarray, word: Word) -> np.ndarray:
    """Crop a word's minimum-area rectangle, rotated to horizontal, as dark text on white."""
    points = np.reshape(word.polygon, (-1, 2)).astype(np.float32)
    center, size, degrees = cv2.minAreaRect(points)
    # A word of one or two characters may be taller than it is wide, so its angle decides.
    is_aligned = size[0] >= size[1] if len(word.text) > 2 else abs(_wrap_angle(degrees)) <= 45
    if not is_aligned:
        size = size[::-1]
        degrees += 90
    width, height = size
    crop_size = np.ceil([width + 0.25 * height + 1, 1.1 * height + 1]).astype(int)
    matrix = cv2.getRotationMatrix2D(center, _wrap_angle(degrees), 1)
    matrix[:, 2] += crop_size / 2 - center
    crop = cv2.warpAffine(
        image, matrix, crop_size.tolist(), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return 255 - extract_foreground(crop)


class PseudoLabeler:
    """Detects words with a spotter, and transcribes them with a text recognizer.

    Args:
        reader: A name for :func:`docmm.ocr.build_text_recognizer`, other than ``none``.
        model: ``spotter``, or the path of exported weights.
        min_score: Words with a lower recognition score are dropped.
        device: The inference device. None selects one automatically.

    Raises:
        OptionError: ``reader`` names no recognizer.
    """

    def __init__(
        self,
        reader: str,
        model: str = 'spotter',
        min_score: float = 0.9,
        device: str | None = None,
    ) -> None:
        if not (recognizer := build_text_recognizer(reader, device)):
            raise OptionError(
                f'reader must name a text recognizer for labeling, got {reader!r}', option='reader'
            )
        self.recognizer = recognizer
        self.min_score = min_score
        self.model = load_backend(model, 'spotting', device)

    def label_page(self, page: Page, name: str) -> Sample:
        """Pseudo-label one page.

        Args:
            page: The page.
            name: The name of the sample.

        Returns:
            The sample, whose label is marked ``partial`` and ``model_labelled``.
        """
        image = make_page_legible(page).image
        # The words that the spotter misrecognizes are the most useful ones for training it.
        (detections,) = spot_pages(self.model, [image], [[]], keep_low_confidence=True)
        results = self.recognizer([_rectify_word(image, word) for word in detections])
        words = [
            replace(word, text=text)
            for word, (text, score) in zip(detections, results, strict=True)
            if score >= self.min_score and len(text.split()) == 1
        ]
        label = WordsLabel(words, is_partially_labeled=True, is_pseudo_label=True)
        return encode_sample(name, image, label.to_dict())

    def iter_entries(
        self, inputs: list[Path], dpi: float = 200, password: str | None = None
    ) -> Iterator[Entry]:
        """Iterate over the pages to label.

        Args:
            inputs: Images, PDFs and directories.
            dpi: The resolution at which PDF pages are rendered.
            password: The password of encrypted PDFs.

        Yields:
            An entry for each page, which labels it on demand, or one for an error in reading it.
        """
        for input_file in find_inputs(inputs):
            try:
                for page in read_pages(str(input_file.path), dpi, password=password):
                    name = input_file.name + (f', page {page.index + 1}' if page.index else '')
                    yield Entry(name, partial(self.label_page, page, name), input_file.name)
            except (InputError, OSError) as error:
                yield Entry.from_error(input_file.name, error)
