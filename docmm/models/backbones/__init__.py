"""Image encoders that any task may use."""
