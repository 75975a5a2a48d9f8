"""The words of a page region: the text layer where the page confirms it, and OCR elsewhere."""
