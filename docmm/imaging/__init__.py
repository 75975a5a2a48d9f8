"""Task-independent image operations and text rendering."""
