"""Fair turns: how namespaces share the event loop, the API server, the sandbox and memory."""
