"""Stores, converters and generators, which do not import torch, and datasets, which do."""
