"""Verbs on one object of an operand."""
