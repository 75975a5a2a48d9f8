"""Visualization of labels, training targets and predictions."""
