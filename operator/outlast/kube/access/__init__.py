"""Finding the API server and proving who we are, by the same rules as kubectl."""
