"""Preprocessing, training targets and postprocessing of each task, in NumPy."""
