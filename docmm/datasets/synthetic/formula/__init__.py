"""Synthetic data for formula recognition."""
