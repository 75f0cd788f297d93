"""A module to a group of measures. Each has `async def measure(options)`, which yields results."""
