"""Speed and memory against a real API server: `python -m benchmarks --help`."""
