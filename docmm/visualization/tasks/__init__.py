"""The visualizer of each task, and the target panels of individual models."""
