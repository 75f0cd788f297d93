"""What commands do to a cluster."""
