"""Programs for working on outlast, which are not part of it."""
