"""Synthetic data for field extraction."""
