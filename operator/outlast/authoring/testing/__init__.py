"""What `outlast test` reads and runs."""
