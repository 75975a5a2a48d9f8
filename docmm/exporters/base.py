"""The interface of exporters."""

from collections.abc import Callable, Sequence

from docmm.structures.results import PageResult

type Exporter[ContentT] = Callable[[Sequence[PageResult[ContentT]]], dict[str, bytes]]
"""Renders the pages of one input in one format. It returns each file's content by its suffix."""
