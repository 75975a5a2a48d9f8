"""Detection heads that are shared between tasks."""
