"""The operator's real image, built with no registry and no Docker."""
