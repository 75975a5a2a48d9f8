"""Preprocessing and postprocessing for formula recognition."""
