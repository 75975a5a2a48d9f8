"""Networks and losses. ``registration`` imports every registered class."""
