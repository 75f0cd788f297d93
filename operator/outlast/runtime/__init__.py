"""The operator's process: leadership, queues, endpoints and kopf."""
