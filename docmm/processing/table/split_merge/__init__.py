"""Postprocessing of Split-Merge."""
