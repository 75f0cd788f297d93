"""The controller of OperandTemplates."""
