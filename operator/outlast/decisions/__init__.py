"""Pure decisions: what an Operand does next, versions, rollouts, health and drift."""
