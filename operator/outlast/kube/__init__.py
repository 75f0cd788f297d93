"""The only code that calls the Kubernetes API: client, informers, work queue, Lease."""
