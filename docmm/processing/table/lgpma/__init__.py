"""Targets and postprocessing of LGPMA."""
