"""Preprocessing and postprocessing for page enhancement."""
