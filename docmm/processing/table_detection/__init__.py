"""Preprocessing and postprocessing for table detection."""
