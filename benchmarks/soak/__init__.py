"""A seeded random sequence of edits, deletions, upgrades, restarts and releases, checked against the promises."""
