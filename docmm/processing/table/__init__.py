"""Preprocessing and postprocessing for table structure recognition."""
