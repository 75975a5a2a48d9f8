"""Preprocessing and postprocessing for field extraction."""
