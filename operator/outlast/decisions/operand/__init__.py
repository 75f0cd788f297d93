"""What to do next with one Operand. Start at decide.py; docs/architecture.md has the state diagram."""
