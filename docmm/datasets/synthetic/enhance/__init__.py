"""Synthetic data for page enhancement."""
