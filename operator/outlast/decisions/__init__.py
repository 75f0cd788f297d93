"""Decisions on plain data: versions, rollout, health, condition rules, drift. Pure."""
