"""Evaluation metrics: plain functions in ``functional``, registered classes in ``metrics``."""
