"""The generator of config/ and docs/reference/."""
