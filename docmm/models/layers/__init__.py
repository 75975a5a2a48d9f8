"""Layers and decoders that any task may use."""
