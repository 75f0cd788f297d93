"""The subprocesses that bound Jinja, CEL and Helm in time and memory."""
