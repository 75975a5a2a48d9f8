"""Text, figures and tables that the generators of several tasks use."""
