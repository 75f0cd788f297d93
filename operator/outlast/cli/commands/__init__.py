"""A module for each command. Each has a `command`, and is imported only when it is called."""
