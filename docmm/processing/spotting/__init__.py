"""Preprocessing and postprocessing for text spotting."""
