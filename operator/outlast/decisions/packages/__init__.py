"""What the operator derives from a package's templates: its OperandPackage, and its admission policies."""
