"""One module for each group of measures. Each has `async def measure(options)`, which yields results."""
