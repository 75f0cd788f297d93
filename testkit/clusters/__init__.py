"""Real Kubernetes clusters for tests, the demo and benchmarks."""
