"""OperandPolicies: which an Operand has and should have, when it may change, and how a change is paced."""
