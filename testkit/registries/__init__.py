"""OCI registries on loopback, and real cosign, for tests and benchmarks."""
