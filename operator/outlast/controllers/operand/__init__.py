"""The controller of Operands."""
