"""Running what `outlast test` runs."""
