"""From a template and values to hardened, ordered objects. It does no I/O, but draws random numbers for secrets."""
