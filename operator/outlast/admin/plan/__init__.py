"""`outlast plan`: what a template or a policy that is not on the cluster yet would do to every Operand."""
