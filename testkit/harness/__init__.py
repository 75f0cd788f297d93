"""Fixtures and assertions for tests that use a cluster. docs/contributing.md describes them."""
