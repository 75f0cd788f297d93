"""Taking a revision back after it has been healthy: a soak that fails, a withdrawn release, or a user's request."""
