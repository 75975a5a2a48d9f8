"""Converters of table structure labels."""
