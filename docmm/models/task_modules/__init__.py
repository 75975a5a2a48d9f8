"""Assigners, box coders and vocabularies."""
