"""The subprocess that bounds Jinja and CEL in time and memory."""
