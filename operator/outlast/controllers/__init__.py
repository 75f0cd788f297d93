"""One reconciler for each kind, and the process that runs them."""
