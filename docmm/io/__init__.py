"""File input and output. This package does not import torch."""
