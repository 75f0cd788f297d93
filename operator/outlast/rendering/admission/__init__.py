"""Turning a template's parameters into CEL that the API server can check an Operand with."""
