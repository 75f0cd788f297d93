"""What `lint` looks for."""
