"""Presenting a version's interface to a tenant: as rows, as an Operand to start from, and as a JSON Schema."""
