"""SeRum: OCR-free field extraction."""
