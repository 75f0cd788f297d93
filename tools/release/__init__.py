"""Builds a release, and publishes it."""
