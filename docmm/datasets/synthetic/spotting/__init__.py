"""Synthetic data for text spotting."""
