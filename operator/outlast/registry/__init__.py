"""OCI registries and cosign signatures."""
