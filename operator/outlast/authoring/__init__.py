"""Templates on disk, and what `init` and `lint` do with them."""
