"""Fetching Helm charts, from OCI registries and from chart repositories."""
