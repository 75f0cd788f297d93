"""Clusters, registries, images and fixtures, shared by the tests, the benchmarks and the demo."""
