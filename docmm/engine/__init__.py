"""Hooks, an optimizer and mixed precision for mmengine's runner."""
