"""The controller of OperandPolicies."""
