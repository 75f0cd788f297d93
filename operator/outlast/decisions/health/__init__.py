"""Whether live objects are healthy, and why not."""
