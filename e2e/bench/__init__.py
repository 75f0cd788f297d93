"""Speed and memory against a real API server: `python -m e2e.bench --help`."""
