"""The parts of checking values against the `parameters` of a template."""
