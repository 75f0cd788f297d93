"""The controller of OperandPackages, and of their admission policies."""
