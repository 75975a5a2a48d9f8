"""Synthetic data for table detection."""
