"""What is done to an operand's objects, a verb to a module. Shared by the operator and the command line."""
