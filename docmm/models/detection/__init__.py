"""Object detection on pages."""
