"""OCI registries, chart repositories and cosign signatures."""
