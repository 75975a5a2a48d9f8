"""Serialization of results to output file formats."""
