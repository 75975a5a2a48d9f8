"""TEDS beside the usual way to compute it: apted, with a Levenshtein distance for each pair."""

import argparse
from functools import partial
from typing import Any, override

import numpy as np
from apted import APTED, Config
from lxml.html import HtmlElement
from rapidfuzz.distance import Levenshtein

from docmm.deploy.table_models import StructureModel
from docmm.evaluation.teds import teds, tokenize_cell
from docmm.processing.table.registry import TableInput
from docmm.structures.cell_text import fill_text
from docmm.structures.labels import TableLabel
from docmm.structures.markup import find_table, parse_spans

from .common import load_store, print_row, time_predictions


class _Node:
    def __init__(self, element: HtmlElement, structure_only: bool) -> None:
        is_cell = element.tag == 'td'
        self.kind = element.tag, is_cell and parse_spans(element)
        self.tokens = list(tokenize_cell(element)) if is_cell and not structure_only else []
        self.children = [] if is_cell else [_Node(child, structure_only) for child in element]


class _Costs(Config):
    """PubTabNet's scorer takes its distance from a pure Python package, so it is slower yet."""

    @override
    def rename(self, first: _Node, second: _Node) -> float:
        if first.kind != second.kind:
            return 1.0
        if not (first.tokens or second.tokens):
            return 0.0
        return Levenshtein.normalized_distance(first.tokens, second.tokens)


def _score_with_apted(structure_only: bool, pair: tuple[str, str]) -> float:
    tables: list[Any] = list(map(find_table, pair))
    trees = (_Node(table, structure_only) for table in tables)
    size = max(len(table.xpath('.//*')) for table in tables)
    return 1 - APTED(*trees, _Costs()).compute_edit_distance() / size


def _score_with_docmm(structure_only: bool, pair: tuple[str, str]) -> float:
    return teds(*pair, structure_only, official=True)


def run(args: argparse.Namespace) -> None:
    """The official form, on the default model's tables, filled with the true words."""
    model = StructureModel('split-merge')
    for store in args.stores:
        pairs = []
        for image, fields in zip(*load_store(store, args.limit), strict=True):
            label = TableLabel.from_dict(fields)
            predicted = fill_text(model.predict(TableInput(image), []), label.words)
            pairs.append((predicted.to_html(), label.html or label.table.to_html()))
        for name, structure_only in (('TEDS', False), ('TEDS-Struct', True)):
            (docmm_scores, seconds), (apted_scores, apted) = (
                time_predictions(partial(score, structure_only), pairs)
                for score in (_score_with_docmm, _score_with_apted)
            )
            unequal = int(np.count_nonzero(np.abs(np.subtract(docmm_scores, apted_scores)) > 1e-9))
            print_row(
                name, store, seconds=seconds, apted=apted, ratio=apted / seconds, unequal=unequal
            )
