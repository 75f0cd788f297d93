"""The Jinja engine, in which a value can never add YAML."""
