"""A tenant who takes each input to its limit, and what the `neighbour` group needs to measure the others meanwhile."""
