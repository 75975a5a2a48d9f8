"""Synthetic data for table structure recognition."""
