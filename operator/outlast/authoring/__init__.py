"""Templates and charts on disk, and what `init`, `lint`, `test` and `catalog` do with them."""
