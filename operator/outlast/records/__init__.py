"""Storing records and copies of templates in outlast-state."""
